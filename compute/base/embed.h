// Builds a file into the program. The Makefile must name it as a prerequisite of the object.
#pragma once

// Defines `const char name[]`, the file's bytes with a terminator, and `name_size`, without it. The
// path starts at the root, or in a folder of -I.
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path                                    \
            "\"\n1: .byte 0\n.balign 4\n" #name "_size: .int 1b - " #name "\n.popsection");        \
    extern const unsigned name##_size __attribute__((visibility("hidden")));                       \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses) */                              \
        __attribute__((visibility("hidden")))
