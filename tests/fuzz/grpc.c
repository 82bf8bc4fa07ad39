// Reads the input as each kind of gRPC message, as a stream of them, and as headers.
#include "proto/grpc/call.h"
#include "proto/grpc/reflection.h"
#include "proto/kserve/infer_protobuf.h"
#include "proto/kserve/repository.h"
#include "proto/protobuf/wire.h"
#include "tests/fuzz/support.h"

// Takes over the model.
static void check_infer(Model *model, Body body) {
    Error error = {0};
    JobRequest request = {0};
    Infer infer = {0};
    require(model && request_use_model(&request, model, &error));
    if (accepted(infer_read_protobuf(body, &request, &infer, &error) &&
                     infer_choose_outputs(&infer, &request, &error),
                 &error)) {
        require(request.priority >= 1 && request.priority <= LOWEST_PRIORITY);
        if (request.inputs)
            check_inputs(&request);
        else
            check_admission(&request.steps);
    }
    infer_clear(&infer);
    request_clear(&request);
    model_release(model);
}

static void check_load(Body body) {
    Error error = {0};
    Load load = {0};
    if (accepted(repository_read_load_protobuf(body, &load, &error), &error))
        require(load.file_count == 0 || load.config.bytes || load.onnx);
    repository_load_clear(&load);
}

// Its reply is a message with just one answer.
static void check_reflection(Body body) {
    Error error = {0};
    Buffer reply = {0};
    if (accepted(reflection_answer(body.bytes, body.size, &reply, &error), &error)) {
        WireFault fault = {0};
        size_t answers = 0;
        for (uint32_t number = 4; number <= 7; number++)
            answers += wire_count(wire_open(reply.bytes, reply.size, "", &fault), number);
        require(answers == 1 && !fault.problem);
    }
    buffer_clear(&reply);
}

// However the stream is cut, a message is the bytes after its prefix.
static void check_arrival(Body body, size_t piece) {
    Error error = {0};
    Arrival arrival = {FUZZ_MAX_RESULT, .advice = "send less"};
    Buffer message = {0};
    size_t at = 0, taken;
    while (at < body.size && !arrival.is_whole &&
           accepted(arrival_take(&arrival, &message, body.bytes + at,
                                 size_min(piece, body.size - at), &taken, &error),
                    &error))
        at += taken;
    if (arrival.is_whole) {
        char prefix[PREFIX_SIZE];
        grpc_write_prefix(prefix, arrival.is_compressed, message.size);
        require(at == PREFIX_SIZE + message.size && memcmp(body.bytes, prefix, PREFIX_SIZE) == 0);
        require(memcmp(body.bytes + PREFIX_SIZE, message.bytes, message.size) == 0);
    }
    buffer_clear(&message);
}

static void check_headers(Body body) {
    char text[MESSAGE_SIZE];
    wire_copy_text((WireBytes){body.bytes, body.size}, text, sizeof text);
    Error error = {0};
    uint64_t timeout;
    require(!accepted(grpc_read_timeout(text, &timeout, &error), &error) || timeout > 0);
    StatusText spelled;
    grpc_spell_message(text, &spelled);
    for (const char *letter = spelled.text; *letter; letter++)
        require(*letter >= ' ' && *letter <= '~');
}

void fuzz_one(const Source *input) {
    Body body = {.bytes = input->bytes, .size = input->size};
    check_infer(two_input_model(), body);
    check_infer(one_step_model(), body);
    check_load(body);
    check_reflection(body);
    check_arrival(body, 1 + body.size % 7);
    check_headers(body);
}
