/* Part of the build tool: the build fails unless the compacted filter answers as libseccomp's does. This
 * shares no code with the compaction. */
#include "filter/compact.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <string.h>

enum { WORDS = sizeof(struct seccomp_data) / sizeof(uint32_t), FIRST_ARGUMENT = 4 };

struct comparison {
    const struct program *original, *compacted;
};

static bool test_holds(const struct sock_filter *step, uint32_t held)
{
    switch (BPF_OP(step->code)) {
    case BPF_JEQ:
        return held == step->k;
    case BPF_JGT:
        return held > step->k;
    case BPF_JGE:
        return held >= step->k;
    default:
        return held & step->k;
    }
}

static void compare(const struct comparison *both, const uint32_t *words, size_t first_varied,
                    int flips_left);

/* With flips left, each test of an argument that fails on the way is tried again with a value that passes it.
 * NOLINTNEXTLINE(misc-no-recursion): flips_left bounds it. */
static uint32_t evaluate(const struct program *program, const uint32_t *words, const struct comparison *both,
                         size_t first_varied, int flips_left)
{
    uint32_t held = 0, word = 0, mask = 0;
    for (const struct sock_filter *step = program->steps;; step++) {
        size_t index = (size_t)(step - program->steps);
        require(index < program->length, "verify", "a filter that runs off its end");
        if (BPF_CLASS(step->code) == BPF_RET)
            return step->k;
        if (BPF_CLASS(step->code) == BPF_LD) {
            held = words[word = step->k / sizeof *words];
            mask = UINT32_MAX;
        } else if (BPF_CLASS(step->code) == BPF_ALU) {
            held &= step->k;
            mask &= step->k;
        } else if (BPF_OP(step->code) == BPF_JA) {
            step += step->k;
        } else {
            if (flips_left && word >= FIRST_ARGUMENT && index >= first_varied && !test_holds(step, held)) {
                uint32_t varied[WORDS];
                memcpy(varied, words, sizeof varied);
                varied[word] = (words[word] & ~mask) | (step->k + (BPF_OP(step->code) == BPF_JGT));
                compare(both, varied, index + 1, flips_left - 1);
            }
            step += test_holds(step, held) ? step->jt : step->jf;
        }
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void compare(const struct comparison *both, const uint32_t *words, size_t first_varied, int flips_left)
{
    require(evaluate(both->original, words, both, first_varied, flips_left) ==
                evaluate(both->compacted, words, both, 0, 0),
            "verify", "the compacted filter");
}

void require_same_verdicts(const struct program *original, const struct program *compacted,
                           uint32_t architecture)
{
    const uint32_t architectures[] = {architecture, AUDIT_ARCH_I386, AUDIT_ARCH_ARM};
    const uint32_t starts[] = {0, 0x40000000 - MAX_CALL_NUMBER, 0x80000000,
                               UINT32_MAX - 2 * MAX_CALL_NUMBER + 1};
    for (size_t a = 0; a < sizeof architectures / sizeof *architectures; a++)
        for (size_t s = 0; s < sizeof starts / sizeof *starts; s++)
            for (uint32_t i = 0; i < 4 * MAX_CALL_NUMBER; i++) {
                uint32_t words[WORDS];
                memset(words, i % 2 ? 0xFF : 0, sizeof words);
                words[0] = starts[s] + i / 2;
                words[1] = architectures[a];
                compare(&(struct comparison){original, compacted}, words, 0, 4);
            }
}
