// Knows the formats that gemmd reads, and those that people send by mistake.
#include "proto/files/sniff.h"

#include <string.h>

#include "compute/base/checked.h"
#include "proto/binary.h"
#include "proto/files/npy.h"
#include "proto/json/scan.h"
#include "proto/onnx/onnx.h"

#define SAVE_TORCH "load it with torch.load, and save its tensors with safetensors.torch.save_file"
#define SAVE_ARRAYS "save them with numpy.save or safetensors.numpy.save_file"
#define UNPACK "; unpack it and send the file inside"
#define AS_IT_IS "send a file with `curl -T FILE`, as `curl -d` drops bytes"
#define WIDE_TEXT "UTF-16 or UTF-32 text; save the JSON as UTF-8"

enum { QUOTED_LENGTH = 60 };

typedef struct {
    const char *bytes;
    size_t size;
} Head;

#define HEAD(literal)                                                                              \
    { literal, sizeof(literal) - 1 }

// The first that matches counts.
static const struct {
    Head start;
    const char *verdict;
} SIGNATURES[] = {
    {HEAD("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"), "a PyTorch checkpoint of the old kind; " SAVE_TORCH},
    {HEAD("\x89HDF"), "an HDF5 file; read its arrays with h5py, and " SAVE_ARRAYS},
    {HEAD("GGUF"), "a GGUF file; read its tensors with the gguf package, and " SAVE_ARRAYS},
    {HEAD("PAR1"), "a Parquet file; read its columns with pyarrow, and " SAVE_ARRAYS},
    {HEAD("\x1f\x8b"), "compressed with gzip" UNPACK},
    {HEAD("\x28\xb5\x2f\xfd"), "compressed with zstd" UNPACK},
    {HEAD("\3757zXZ"), "compressed with xz" UNPACK},
    {HEAD("BZh"), "compressed with bzip2" UNPACK},
    {HEAD("\xff\xfe"), WIDE_TEXT},
    {HEAD("\xfe\xff"), WIDE_TEXT},
    {HEAD("version https://git-lfs"),
     "a Git LFS pointer, not the file it stands for; run `git lfs pull` and send the real file"},
    {HEAD("--"), "a multipart form; send the file itself as the body, as `curl -T FILE` does"},
};

static bool starts_with(Head head, Head start) {
    return head.size >= start.size && memcmp(head.bytes, start.bytes, start.size) == 0;
}

static bool contains(Head head, const char *text) {
    return memmem(head.bytes, head.size, text, strlen(text));
}

// -1 past the end.
static int byte_at(Head head, size_t index) {
    return index < head.size ? (uint8_t)head.bytes[index] : -1;
}

static bool is_one_of(int byte, const char *set) {
    return byte > 0 && strchr(set, byte);
}

static bool is_printable(int byte) {
    return byte >= ' ' && byte <= '~';
}

// The header's length comes first and may spell any signature, but its upper half is 0.
static bool is_safetensors(Head head) {
    return is_one_of(byte_at(head, 8), "{ \t\r\n") && memcmp(head.bytes + 4, "\0\0\0\0", 4) == 0;
}

static Head skip_blanks(Head head) {
    Scanner scanner = {.at = head.bytes, .end = head.bytes + head.size};
    scan_take(&scanner, BYTE_ORDER_MARK);
    scan_peek(&scanner);
    return (Head){scanner.at, scanner.end - scanner.at};
}

// JSON has no control characters but its white space, and raw numbers seldom lack them.
static bool is_text(Head head) {
    for (size_t i = 0; i < head.size; i++)
        if (byte_at(head, i) < ' ' && !is_one_of(byte_at(head, i), "\t\r\n"))
            return false;
    return true;
}

static bool is_json(Head head) {
    if (!is_text(head))
        return false;
    Head text = skip_blanks(head);
    Scanner scanner = {.at = text.bytes, .end = text.bytes + text.size};
    // The JSON reader has the better advice on a comment or a Markdown fence.
    if (scan_sees(&scanner, "//") || scan_sees(&scanner, "/*") || scan_sees(&scanner, "```"))
        return true;
    return text.size == 0 || is_one_of(*text.bytes, "{[\"-0123456789") || scan_scalar(&scanner);
}

// A zip file starts with the name of its first member, which may run past the head.
static bool is_npz(Head head) {
    enum { LENGTH_AT = 26, NAME_AT = 30, SUFFIX = sizeof ".npy" - 1 };
    if (!starts_with(head, (Head)HEAD("PK\3\4")) || head.size < NAME_AT)
        return false;
    size_t end = NAME_AT + byte_at(head, LENGTH_AT) + 256 * byte_at(head, LENGTH_AT + 1);
    return end > head.size || memcmp(head.bytes + end - SUFFIX, ".npy", SUFFIX) == 0;
}

static const char *judge_zip(Head head) {
    if (contains(head, ".pkl"))
        return "a PyTorch checkpoint (.pt, .pth or .bin); " SAVE_TORCH;
    return "a zip archive, and no .npz file" UNPACK
           ", or if you used `curl -d`, which drops bytes, use `curl -T`";
}

// What is wrong with a file of a known kind, or NULL.
static const char *judge(Head head) {
    for (size_t i = 0; i < COUNT_OF(SIGNATURES); i++)
        if (starts_with(head, SIGNATURES[i].start))
            return SIGNATURES[i].verdict;
    int first = byte_at(head, 0), second = byte_at(head, 1);
    if (starts_with(head, (Head)HEAD("PK\3\4")) || starts_with(head, (Head)HEAD("PK\5\6")))
        return judge_zip(head);
    if ((first == 0x80 && second >= 2 && second <= 5) ||
        (is_one_of(first, "c(}]") && contains(head, "cnumpy")))
        return "a Python pickle, which gemmd never opens as it can run code; load its arrays "
               "yourself, and " SAVE_ARRAYS;
    if (onnx_is_model(head.bytes, head.size))
        return "an ONNX model; PUT it to /v1/models/NAME, or take its weights with "
               "onnx.numpy_helper.to_array, and " SAVE_ARRAYS;
    if ((is_one_of(first, "{[") && second == 0) || (first == 0 && is_one_of(second, "{[")))
        return WIDE_TEXT;
    Head text = skip_blanks(head);
    if (byte_at(text, 0) == '{' && contains(text, "\"weight_map\""))
        return "an index of shards, and holds no tensors; send each .safetensors file that it "
               "lists";
    if (contains(head, "\"data_offsets\""))
        return "a .safetensors file whose start is lost; " AS_IT_IS;
    if (byte_at(text, 0) == '<' && contains(text, ">") && is_printable(byte_at(text, 1)))
        return "an HTML or XML page, probably left by a download that failed; fetch the file "
               "again from its direct address";
    return NULL;
}

static bool refuse_unknown(Head head, Error *error) {
    if (byte_at(head, 0) == '{' && contains(head, "\"offset\""))
        return fail(error, ERROR_INVALID_DATA, JSON_LENGTH_HEADER, MISSING_JSON_LENGTH);
    int length = 0;
    while (length < QUOTED_LENGTH && is_printable(byte_at(head, length)))
        length++;
    if (length > 8 || (size_t)length == head.size)
        return fail(
            error, ERROR_INVALID_DATA, NULL,
            "the file is text that starts \"%.*s\", not JSON, .npy, .npz or .safetensors; " AS_IT_IS
            ", and if you downloaded it, check that the download worked",
            length, head.bytes);
    return fail(error, ERROR_INVALID_DATA, NULL,
                "the file is not JSON, .npy, .npz or .safetensors; " AS_IT_IS
                ", and if it holds raw values, " SAVE_ARRAYS);
}

static FileFormat format_of(Head head) {
    return starts_with(head, (Head)HEAD(NPY_MAGIC)) ? FILE_NPY
           : is_safetensors(head)                   ? FILE_SAFETENSORS
           : is_npz(head)                           ? FILE_NPZ
                                                    : FILE_JSON;
}

bool sniff_format(const char *bytes, size_t size, FileFormat *format, Error *error) {
    Head head = {bytes, size_min(size, SNIFF_BYTES)};
    if (size == 0)
        return fail(error, ERROR_INVALID_DATA, NULL,
                    "the file is empty; send JSON, .npy or .safetensors, as with `curl -T FILE`");
    *format = format_of(head);
    if (*format != FILE_JSON)
        return true;
    const char *verdict = judge(head);
    if (verdict)
        return fail(error, ERROR_INVALID_DATA, NULL, "the file is %s", verdict);
    return is_json(head) || refuse_unknown(head, error);
}

static const char *judge_as_model(Head head) {
    if (format_of(head) != FILE_JSON)
        return "one of tensors, not a model; PUT it to /v1/tensors/NAME, or give --model the "
               "folder "
               "that has it and its config.json";
    if (starts_with(head, (Head)HEAD("PK\3\4")) || byte_at(head, 0) == 0x80)
        return "a zip archive or a Python pickle, as PyTorch and scikit-learn save them; export "
               "the "
               "model to ONNX, with torch.onnx.export or skl2onnx";
    if (starts_with(head, (Head)HEAD("\x89HDF")) || starts_with(head, (Head)HEAD("GGUF")))
        return "in the format HDF5 or GGUF, which gemmd does not read; export the model to ONNX";
    // The JSON reader knows what is wrong with a text that starts as a definition does.
    if (byte_at(skip_blanks(head), 0) == '{')
        return NULL;
    const char *verdict = judge(head);
    return verdict || is_text(head) ? verdict : "neither ONNX nor a list of steps; " AS_IT_IS;
}

bool sniff_model(const char *bytes, size_t size, FileFormat *format, Error *error) {
    *format = onnx_is_model(bytes, size) ? FILE_ONNX : FILE_JSON;
    const char *verdict = size == 0 || *format == FILE_ONNX
                              ? NULL
                              : judge_as_model((Head){bytes, size_min(size, SNIFF_BYTES)});
    return !verdict || fail(error, ERROR_INVALID_DATA, NULL, "the file is %s", verdict);
}
