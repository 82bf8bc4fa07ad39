// Decodes the faulting instruction, changes the registers that the signal saved, and skips it.
#include "tests/compute/emulator.h"

#ifdef __x86_64__
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <ucontext.h>

#include "tests/compute/reference.h"

static atomic_size_t emulated;

// A three-byte VEX instruction with a memory operand.
typedef struct {
    unsigned map, prefix, opcode, target;
    bool is_256_bits;
    const void *memory;
    size_t length;
} Instruction;

static uintptr_t general_register(const mcontext_t *machine, unsigned number) {
    static const int SLOTS[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15};
    return (uintptr_t)machine->gregs[SLOTS[number]];
}

// The kernels address memory through a base register, so the forms without one are left out.
static bool decode(const uint8_t *code, const mcontext_t *machine, Instruction *instruction) {
    if (code[0] != 0xC4)
        return false;
    unsigned extends = ~(unsigned)code[1] >> 5; // R, X and B, stored inverted
    unsigned mode = code[4] >> 6, base = code[4] & 7;
    const uint8_t *next = code + 5;
    uintptr_t address = 0;
    if (base == 4) {
        unsigned index = (*next >> 3 & 7) | (extends & 2) << 2;
        address = index == 4 ? 0 : general_register(machine, index) << (*next >> 6);
        base = *next++ & 7;
    }
    if (mode == 3 || (mode == 0 && base == 5))
        return false;
    int32_t displacement = mode == 1 ? (*next ^ 0x80) - 0x80 : 0;
    if (mode == 2)
        memcpy(&displacement, next, sizeof displacement);
    address +=
        general_register(machine, base | (extends & 1) << 3) + (uintptr_t)(intptr_t)displacement;
    *instruction = (Instruction){.map = code[1] & 31,
                                 .prefix = code[2] & 3,
                                 .opcode = code[3],
                                 .target = (code[4] >> 3 & 7) | (extends & 4) << 1,
                                 .is_256_bits = code[2] & 4,
                                 .length = (size_t)(next - code) + mode * mode};
    memcpy((void *)&instruction->memory, &address, sizeof address);
    return true;
}

// In the XSAVE area. A part whose bit is clear counts as all zeros, whatever its bytes hold.
static void set_vector_register(mcontext_t *machine, unsigned number, const float values[8]) {
    enum { PRESENT_AT = 512, HALF_BYTES = 16, REGISTERS = 16 };
    static const size_t HALVES_AT[] = {160, 576};
    uint8_t *area = (uint8_t *)machine->fpregs;
    for (size_t half = 0; half < 2; half++) {
        if (!(area[PRESENT_AT] & 2U << half))
            memset(area + HALVES_AT[half], 0, REGISTERS * HALF_BYTES);
        area[PRESENT_AT] |= 2U << half;
        memcpy(area + HALVES_AT[half] + number * HALF_BYTES, values + 4 * half, HALF_BYTES);
    }
}

static void emulate(int number, siginfo_t *info, void *context) {
    // By VEX prefix: none, 66, F3, F2.
    static const struct {
        DType dtype;
        size_t first;
    } LOADS[] = {{DTYPE_FP16, 1}, {DTYPE_FP16, 0}, {DTYPE_BF16, 0}, {DTYPE_BF16, 1}};
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    Instruction instruction;
    if (!decode(info->si_addr, machine, &instruction) || instruction.map != 2 ||
        instruction.opcode != 0xB0 || !instruction.is_256_bits) {
        signal(number, SIG_DFL);
        return;
    }
    // All of it is read, as the hardware would, so that guard pages catch an overrun.
    uint16_t group[16];
    for (size_t i = 0; i < 16; i++)
        group[i] = ((const volatile uint16_t *)instruction.memory)[i];
    float values[8];
    for (size_t i = 0; i < 8; i++)
        values[i] = (float)reference_decode(LOADS[instruction.prefix].dtype,
                                            group[2 * i + LOADS[instruction.prefix].first]);
    set_vector_register(machine, instruction.target, values);
    machine->gregs[REG_RIP] += (greg_t)instruction.length;
    emulated++;
}

void emulator_install(void) {
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = emulate, .sa_flags = SA_SIGINFO}, NULL);
}

size_t emulator_count(void) {
    return emulated;
}
#endif
