// base64 with NEON, sixteen groups at a time. Its loads and stores do the interleaving.
#include "proto/base64/codec.h"

#ifdef __aarch64__
#include <arm_neon.h>

enum { STEP = 16 };

static bool usable(void) {
    return true;
}

static size_t decode(const char *text, size_t groups, uint8_t *bytes) {
    uint8x16x4_t low_table = vld1q_u8_x4(base64_values),
                 high_table = vld1q_u8_x4(base64_values + 64);
    size_t done = 0;
    for (; groups - done >= STEP; done += STEP) {
        uint8x16x4_t characters = vld4q_u8((const uint8_t *)text + 4 * done);
        uint8x16_t values[4], faults = vdupq_n_u8(0);
        for (int i = 0; i < 4; i++) {
            uint8x16_t character = characters.val[i];
            values[i] = vqtbx4q_u8(vqtbl4q_u8(low_table, character), high_table, character ^ 64);
            faults |= values[i] | character;
        }
        // The top bit marks both BASE64_INVALID and what is not ASCII.
        if (vmaxvq_u8(faults) & BASE64_INVALID)
            break;
        vst3q_u8(bytes + 3 * done,
                 ((uint8x16x3_t){{values[0] << 2 | values[1] >> 4, values[1] << 4 | values[2] >> 2,
                                  values[2] << 6 | values[3]}}));
    }
    return done;
}

static size_t encode(const uint8_t *bytes, size_t groups, char *text) {
    uint8x16x4_t alphabet = vld1q_u8_x4((const uint8_t *)BASE64_ALPHABET);
    size_t done = 0;
    for (; groups - done >= STEP; done += STEP) {
        uint8x16x3_t in = vld3q_u8(bytes + 3 * done);
        uint8x16x4_t out = {{in.val[0] >> 2, in.val[0] << 4 | in.val[1] >> 4,
                             in.val[1] << 2 | in.val[2] >> 6, in.val[2]}};
        for (int i = 0; i < 4; i++)
            out.val[i] = vqtbl4q_u8(alphabet, out.val[i] & 63);
        vst4q_u8((uint8_t *)text + 4 * done, out);
    }
    return done;
}

const Base64Codec BASE64_NEON = {"neon", usable, decode, encode};
#endif
