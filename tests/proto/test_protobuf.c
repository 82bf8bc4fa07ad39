// The wire format, with the examples of its specification and each way to break it.
#include "tests/proto/support.h"

#include "compute/base/checked.h"
#include "proto/protobuf/wire.h"

#define OPEN(literal, fault) wire_open(literal, sizeof(literal) - 1, "Test", fault)

START_TEST(reads_each_type_and_takes_the_last_of_a_field) {
    WireFault fault = {0};
    Wire message = OPEN("\x08\x01\x12\x02hi\x1a\x03\x08\x96\x01\x25\x01\x02\x03\x04"
                        "\x08\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01",
                        &fault);
    WireField field = wire_last(message, 1, WIRE_VARINT);
    ck_assert_int_eq((int64_t)wire_number(&field, WIRE_VARINT), -2);
    field = wire_last(message, 2, WIRE_BYTES);
    ck_assert_uint_eq(wire_bytes(&field).size, 2);
    ck_assert_mem_eq(wire_bytes(&field).bytes, "hi", 2);
    field = wire_last(message, 3, WIRE_BYTES);
    field = wire_last(wire_message(&field, "Inner"), 1, WIRE_VARINT);
    ck_assert_uint_eq(wire_number(&field, WIRE_VARINT), 150);
    field = wire_last(message, 4, WIRE_FIXED32);
    ck_assert_uint_eq(wire_number(&field, WIRE_FIXED32), 0x04030201);
    field = wire_last(message, 5, WIRE_BYTES);
    ck_assert_uint_eq(wire_bytes(&field).size, 0);
    ck_assert_uint_eq(wire_count(message, 1), 2);
    ck_assert_ptr_null(fault.problem);
}
END_TEST

START_TEST(a_list_may_be_packed_in_parts) {
    WireFault fault = {0};
    WireNumbers numbers = {OPEN("\x08\x01\x0a\x00\x10\x09\x0a\x02\x02\x03\x08\x04", &fault), 1,
                           .type = WIRE_VARINT};
    ck_assert_uint_eq(wire_count_numbers(numbers), 4);
    for (uint64_t expected = 1, value; wire_next_number(&numbers, &value); expected++)
        ck_assert_uint_eq(value, expected);
    ck_assert_ptr_null(fault.problem);
}
END_TEST

START_TEST(names_each_fault) {
    static const struct {
        const char *bytes, *problem;
    } CASES[] = {
        {"\x08\x80", "is cut short"},
        {"\x0a\x02x", "is cut short"},
        {"\x0a\x01\x80", "is cut short"},
        {"\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "is cut short"},
        {"\x09\x01\x02\x03\x04\x05\x06\x07", "is cut short"},
        {"\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01", "has a number of more than ten bytes"},
        {"\x0b", "has an unknown wire type"},
        {"\x02", "has no valid number"},
        {"\x0d\x01\x02\x03\x04", "has the wrong wire type"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        WireFault fault = {0};
        Wire message = wire_open(CASES[i].bytes, strlen(CASES[i].bytes), "Test", &fault);
        ck_assert_uint_eq(wire_count_numbers((WireNumbers){message, 1, .type = WIRE_VARINT}), 0);
        ck_assert_str_eq(fault.problem, CASES[i].problem);
        ck_assert_str_eq(fault.message, "Test");
    }
}
END_TEST

START_TEST(nesting_is_bounded) {
    char bytes[2 * (MAX_WIRE_DEPTH + 5)];
    for (size_t at = 0; at < sizeof bytes; at += 2) {
        bytes[at] = 0x0a;
        bytes[at + 1] = (char)(sizeof bytes - at - 2);
    }
    WireFault fault = {0};
    Wire message = wire_open(bytes, sizeof bytes, "Test", &fault);
    for (WireField field; wire_next(&message, &field);)
        message = wire_message(&field, "Test");
    ck_assert_int_eq(message.depth, MAX_WIRE_DEPTH + 1);
    ck_assert_str_eq(fault.problem, "is nested too deeply");
}
END_TEST

SUITE(protobuf) {
    tcase_add_test(tests, reads_each_type_and_takes_the_last_of_a_field);
    tcase_add_test(tests, a_list_may_be_packed_in_parts);
    tcase_add_test(tests, names_each_fault);
    tcase_add_test(tests, nesting_is_bounded);
}
