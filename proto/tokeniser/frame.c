// Reads each kind of post-processor as two lists of parts.
#include "proto/tokeniser/frame.h"

#include "proto/tokeniser/vocabulary.h"

static bool add(const Setting *setting, Frame *frame, Part part) {
    if (frame->count == MAX_FRAME_PARTS)
        return setting_fail(setting, "makes more than %d parts", MAX_FRAME_PARTS);
    frame->parts[frame->count++] = part;
    return true;
}

static bool read_special_ids(const Setting *setting, const char *name, uint32_t type,
                             Frame *frame) {
    Setting tokens = setting_member(setting, "special_tokens");
    Setting token = setting_member(&tokens, name), ids = setting_member(&token, "ids");
    bool done = setting_check_list(&ids);
    for (size_t i = 0; done && i < json_array_size(ids.json); i++) {
        Setting id = setting_element(&ids, i);
        Part part = {.kind = PART_SPECIAL, .type = type};
        done = setting_read_number(&id, HIGHEST_ID, &part.id) && add(&id, frame, part);
    }
    return done;
}

static bool read_part(const Setting *setting, const Setting *element, Frame *frame) {
    static const char *const TEXTS[] = {[PART_TEXT] = "A", [PART_PAIR] = "B"};
    bool is_text = json_object_get(element->json, "Sequence") != NULL;
    Setting part = setting_member(element, is_text ? "Sequence" : "SpecialToken");
    Setting id = setting_member(&part, "id"), type_id = setting_member(&part, "type_id");
    uint32_t type;
    Source name;
    size_t kind;
    if (!setting_check_members(&part, "id type_id") || !setting_read_text(&id, &name) ||
        !setting_read_number(&type_id, UINT8_MAX, &type))
        return false;
    if (!is_text)
        return read_special_ids(setting, name.bytes, type, frame);
    return setting_choose(&id, TEXTS, &kind) && add(&id, frame, (Part){kind, 0, type});
}

static bool read_template(const Setting *setting, Framing *framing) {
    for (size_t is_pair = 0; is_pair < 2; is_pair++) {
        Setting list = setting_member(setting, is_pair ? "pair" : "single");
        Frame *frame = &framing->frames[is_pair];
        for (size_t i = 0; i < json_array_size(list.json); i++) {
            Setting element = setting_element(&list, i);
            if (!read_part(setting, &element, frame))
                return false;
        }
        size_t counts[3] = {0};
        for (size_t i = 0; i < frame->count; i++)
            counts[frame->parts[i].kind]++;
        if (counts[PART_TEXT] != 1 || counts[PART_PAIR] != is_pair)
            return setting_fail(&list, "must have each of its texts once");
    }
    return true;
}

void framing_set_marks(Framing *framing, uint32_t cls_id, uint32_t sep_id, bool as_roberta) {
    Part cls = {PART_SPECIAL, cls_id, 0}, text = {PART_TEXT, 0, 0}, sep = {PART_SPECIAL, sep_id, 0};
    framing->frames[0] = (Frame){{cls, text, sep}, 3};
    framing->frames[1] =
        as_roberta ? (Frame){{cls, text, sep, sep, {PART_PAIR, 0, 0}, sep}, 6}
                   : (Frame){{cls, text, sep, {PART_PAIR, 0, 1}, {PART_SPECIAL, sep_id, 1}}, 5};
}

void framing_set_ends(Framing *framing, uint32_t bos_id, uint32_t eos_id) {
    Frame frame = {0};
    for (uint32_t is_pair = 0; is_pair < 2; is_pair++) {
        if (bos_id != NO_ID)
            frame.parts[frame.count++] = (Part){PART_SPECIAL, bos_id, is_pair};
        frame.parts[frame.count++] = (Part){is_pair ? PART_PAIR : PART_TEXT, 0, is_pair};
        if (eos_id != NO_ID)
            frame.parts[frame.count++] = (Part){PART_SPECIAL, eos_id, is_pair};
        framing->frames[is_pair] = frame;
    }
}

// Each mark is written as ["[CLS]", 101].
static bool read_marks(const Setting *setting, Framing *framing, bool as_roberta) {
    Setting cls = setting_member(setting, "cls"), sep = setting_member(setting, "sep");
    Setting cls_id = setting_element(&cls, 1), sep_id = setting_element(&sep, 1);
    uint32_t ids[2];
    if (!setting_read_number(&cls_id, HIGHEST_ID, &ids[0]) ||
        !setting_read_number(&sep_id, HIGHEST_ID, &ids[1]))
        return false;
    framing_set_marks(framing, ids[0], ids[1], as_roberta);
    return true;
}

static bool read_bert(const Setting *setting, Framing *framing) {
    return read_marks(setting, framing, false);
}

static bool read_trimming(const Setting *setting, Framing *framing) {
    bool trims = true, prefixes = true;
    if (!setting_read_flag(setting, "trim_offsets", &trims) ||
        !setting_read_flag(setting, "add_prefix_space", &prefixes))
        return false;
    framing->keeps_first_space = trims ? prefixes : framing->keeps_first_space;
    framing->trims_offsets |= trims;
    return true;
}

static bool read_roberta(const Setting *setting, Framing *framing) {
    return read_marks(setting, framing, true) && read_trimming(setting, framing);
}

static bool read_processor(const Setting *setting, Framing *framing);

static bool read_sequence(const Setting *setting, Framing *framing) {
    Setting list = setting_member(setting, "processors");
    bool done = setting_check_list(&list);
    for (size_t i = 0; done && i < json_array_size(list.json); i++) {
        Setting element = setting_element(&list, i);
        done = read_processor(&element, framing);
    }
    return done;
}

static const struct {
    const char *type, *members;
    bool (*read)(const Setting *setting, Framing *framing);
    bool makes_frames;
} KINDS[] = {
    {"Sequence", "processors", read_sequence, false},
    {"ByteLevel", "add_prefix_space trim_offsets use_regex", read_trimming, false},
    {"TemplateProcessing", "single pair special_tokens", read_template, true},
    {"BertProcessing", "cls sep", read_bert, true},
    {"RobertaProcessing", "cls sep trim_offsets add_prefix_space", read_roberta, true},
};

static bool read_processor(const Setting *setting, Framing *framing) {
    Setting type = setting_member(setting, "type");
    size_t kind;
    if (!setting_choose(&type, KINDS, &kind) ||
        !setting_check_members(setting, KINDS[kind].members))
        return false;
    if (KINDS[kind].makes_frames && framing->frames[0].count)
        return setting_fail(setting, "adds special tokens a second time, which is not supported");
    return KINDS[kind].read(setting, framing);
}

bool framing_read(const Setting *setting, Framing *framing) {
    if (setting->json && !read_processor(setting, framing))
        return false;
    if (!framing->frames[0].count)
        framing_set_ends(framing, NO_ID, NO_ID);
    return true;
}
