#include "filter/compact.h"

#include <linux/seccomp.h>
#include <string.h>

enum {
    MAX_NODES = 2048,
    MAX_JUMP = 255,
    NUMBER = offsetof(struct seccomp_data, nr),
    ARCH = offsetof(struct seccomp_data, arch)
};

#define ALL_BITS UINT32_MAX

/* `(word at offset & mask) OPERATION value ? yes : no`, or with BPF_RET the verdict `value`. Equal nodes are
 * one. */
struct node {
    uint32_t operation, offset, mask, value;
    int yes, no;
};

/* What the accumulator holds. With a mask of 0 it is `known`. */
struct accumulator {
    uint32_t offset, mask, known;
};

static struct node nodes[MAX_NODES];
static int node_count;

static int intern(struct node node)
{
    if (node.operation != BPF_RET && node.yes == node.no)
        return node.yes;
    for (int i = 0; i < node_count; i++)
        if (memcmp(&nodes[i], &node, sizeof node) == 0)
            return i;
    require(node_count < MAX_NODES, "hold", "the filter's decisions");
    nodes[node_count] = node;
    return node_count++;
}

static int equality(struct accumulator held, uint32_t value, int yes, int no)
{
    bool one_bit = value == held.mask && (value & (value - 1)) == 0;
    if (!one_bit)
        return intern((struct node){BPF_JEQ, held.offset, held.mask, value, yes, no});
    /* "This bit, or else those" is one test. */
    struct node next = nodes[no];
    if (next.operation == BPF_JSET && next.offset == held.offset && next.yes == yes)
        return intern((struct node){BPF_JSET, held.offset, ALL_BITS, value | next.value, yes, next.no});
    return intern((struct node){BPF_JSET, held.offset, ALL_BITS, value, yes, no});
}

/* Follows the program for one call number, and branches only on arguments.
 * NOLINTNEXTLINE(misc-no-recursion): every jump is forwards. */
static int follow(const struct sock_filter *step, struct accumulator held, uint32_t architecture,
                  uint32_t number)
{
    for (;; step++) {
        uint32_t k = step->k, operation = BPF_OP(step->code);
        if (step->code == (BPF_RET | BPF_K))
            return intern((struct node){.operation = BPF_RET, .value = k});
        if (step->code == (BPF_LD | BPF_W | BPF_ABS)) {
            held = k == NUMBER ? (struct accumulator){.known = number}
                   : k == ARCH ? (struct accumulator){.known = architecture}
                               : (struct accumulator){k, ALL_BITS, 0};
        } else if (step->code == (BPF_ALU | BPF_AND | BPF_K)) {
            held = (struct accumulator){held.offset, held.mask & k, held.known & k};
        } else if (step->code == (BPF_JMP | BPF_JA)) {
            step += k;
        } else if (held.mask) {
            require(step->code == (BPF_JMP | BPF_JEQ | BPF_K) || step->code == (BPF_JMP | BPF_JGT | BPF_K),
                    "compact", "a test that is neither == nor >");
            int yes = follow(step + 1 + step->jt, held, architecture, number);
            int no = follow(step + 1 + step->jf, held, architecture, number);
            return operation == BPF_JEQ ? equality(held, k, yes, no)
                                        : intern((struct node){BPF_JGT, held.offset, held.mask, k, yes, no});
        } else {
            bool holds = operation == BPF_JEQ   ? held.known == k
                         : operation == BPF_JGT ? held.known > k
                                                : held.known >= k;
            step += holds ? step->jt : step->jf;
        }
    }
}

struct range {
    uint32_t first;
    int decision;
};

/* NOLINTNEXTLINE(misc-no-recursion): a binary search. */
static int search(const struct range *ranges, size_t count)
{
    if (count == 1)
        return ranges[0].decision;
    size_t half = count / 2;
    int upper = search(ranges + half, count - half);
    return intern((struct node){BPF_JGE, NUMBER, ALL_BITS, ranges[half].first, upper, search(ranges, half)});
}

/* The program is written from its end, so a place is a distance from the end. */
struct writer {
    struct program *out;
    size_t test_at[MAX_NODES], load_at[MAX_NODES];
    bool needs_load[MAX_NODES], is_used[MAX_NODES];
};

static size_t prepend(struct writer *writer, struct sock_filter step)
{
    writer->out->steps[BPF_MAXINSNS - ++writer->out->length] = step;
    return writer->out->length;
}

static bool shares_accumulator(const struct node *from, const struct node *to)
{
    return to->operation == BPF_RET || (from->offset == to->offset && from->mask == to->mask);
}

static uint8_t jump(const struct writer *writer, const struct node *from, int to)
{
    size_t target = shares_accumulator(from, &nodes[to]) ? writer->test_at[to] : writer->load_at[to];
    require(writer->out->length - target <= MAX_JUMP, "fit", "a jump into one instruction");
    return (uint8_t)(writer->out->length - target);
}

static void write_node(struct writer *writer, int index)
{
    const struct node *node = &nodes[index];
    if (node->operation == BPF_RET) {
        writer->test_at[index] = prepend(writer, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, node->value));
        return;
    }
    writer->test_at[index] = prepend(writer, (struct sock_filter){(uint16_t)(BPF_JMP | node->operation),
                                                                  jump(writer, node, node->yes),
                                                                  jump(writer, node, node->no), node->value});
    if (!writer->needs_load[index])
        return;
    if (node->mask != ALL_BITS)
        prepend(writer, (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, node->mask));
    writer->load_at[index] =
        prepend(writer, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, node->offset));
}

/* A node is always made after those it leads to, so their order is one in which every jump goes forwards. */
static void write_program(int top, struct program *out)
{
    static struct writer writer;
    writer = (struct writer){.out = out};
    out->length = 0;
    writer.is_used[top] = writer.needs_load[top] = true;
    for (int i = top; i >= 0; i--)
        for (int side = 0; side < 2 && writer.is_used[i] && nodes[i].operation != BPF_RET; side++) {
            int next = side ? nodes[i].yes : nodes[i].no;
            writer.is_used[next] = true;
            writer.needs_load[next] |= !shares_accumulator(&nodes[i], &nodes[next]);
        }
    for (int i = 0; i <= top; i++)
        if (writer.is_used[i])
            write_node(&writer, i);
    memmove(out->steps, out->steps + BPF_MAXINSNS - out->length, out->length * sizeof *out->steps);
}

void compact(const struct program *original, uint32_t architecture, struct program *compacted)
{
    /* Past the real numbers come those of x32, and then -1, which libseccomp treats apart. */
    static const uint32_t far_numbers[] = {0x40000000, UINT32_MAX};
    static struct range ranges[MAX_CALL_NUMBER + 2];
    size_t count = 0;
    node_count = 0;
    for (uint32_t i = 0; i < sizeof ranges / sizeof *ranges; i++) {
        uint32_t number = i < MAX_CALL_NUMBER ? i : far_numbers[i - MAX_CALL_NUMBER];
        int decision = follow(original->steps, (struct accumulator){0}, architecture, number);
        if (!count || ranges[count - 1].decision != decision)
            ranges[count++] = (struct range){number, decision};
    }
    int foreign = follow(original->steps, (struct accumulator){0}, ~architecture, 0);
    write_program(
        intern((struct node){BPF_JEQ, ARCH, ALL_BITS, architecture, search(ranges, count), foreign}),
        compacted);
}
