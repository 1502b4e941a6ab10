/* A build tool: compiles rules.h with libseccomp and prints the filters as C, so that sbxrun neither links
 * libseccomp nor compiles at start-up. Its one argument is the architecture, as `uname -m` prints it. */
#include "core/filter/rules.h"
#include "core/filter/traced_rules.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint32_t architecture;
/* The rules of the BPF program being built. */
static struct rule rules[1024];
static size_t rule_count;

static void require(bool condition, const char *what, const char *subject)
{
    if (!condition) {
        fprintf(stderr, "filter_compiler: cannot %s %s\n", what, subject);
        exit(1);
    }
}

static int syscall_number(const struct rule *rule)
{
    return seccomp_syscall_resolve_name_arch(architecture, rule->call);
}

static bool can_both_match(const struct rule *first, const struct rule *second)
{
    for (const struct scmp_arg_cmp *a = first->tests; a < first->tests + LENGTH(first->tests); a++)
        for (const struct scmp_arg_cmp *b = second->tests; b < second->tests + LENGTH(second->tests); b++)
            if (a->op == SCMP_CMP_MASKED_EQ && b->op == SCMP_CMP_MASKED_EQ && a->arg == b->arg &&
                (a->datum_a & b->datum_a & (a->datum_b ^ b->datum_b)))
                return false;
    return strcmp(first->call, second->call) == 0;
}

static bool lacks_listener(int variant)
{
    return variant < FILTER_CHECKER && (variant & FILTER_NO_LISTENER);
}

/* What a rule does where no supervisor can be notified; 0 lets the call proceed. */
static uint32_t unreported_action(enum call_meaning meaning, int variant)
{
    if (meaning == CALL_REFUSED || (meaning == CALL_SET_AFFINITY && variant != FILTER_GUEST))
        return SCMP_ACT_ERRNO(EPERM);
    /* A buffer's size is only a request, and getsockopt tells what came of it. There is nothing to flush. */
    if (meaning == CALL_SET_BUFFER_SIZE || meaning == CALL_SYNC_FILE_SYSTEM)
        return SCMP_ACT_ERRNO(0);
    /* The watchdog could not count it. Programs fall back to /dev/shm, as on an older kernel. */
    return meaning == CALL_MEMFD ? SCMP_ACT_ERRNO(ENOSYS) : 0;
}

static bool is_listed(const char *const *calls, const char *call)
{
    while (*calls && strcmp(*calls, call) != 0)
        calls++;
    return *calls;
}

static void add_rule(struct rule rule, int variant)
{
    /* An older libseccomp lacks fchmodat2, which then gets ENOSYS. Any other unknown name is a typo. */
    require(syscall_number(&rule) != __NR_SCMP_ERROR || strcmp(rule.call, "fchmodat2") == 0, "find",
            rule.call);
    if ((variant == FILTER_SILENT || variant == FILTER_GUEST || lacks_listener(variant)) &&
        rule.action == SCMP_ACT_NOTIFY)
        rule.action = unreported_action(rule.meaning, variant);
    if (variant == FILTER_TEMPLATE && rule.action == SCMP_ACT_NOTIFY)
        rule.action =
            rule.meaning == CALL_REFUSED && !is_listed(forking_calls, rule.call) ? REFUSE_WEAKLY : 0;
    if (syscall_number(&rule) < 0 || !rule.action ||
        (rule.only_with & ~(variant < FILTER_CHECKER ? variant : 0)))
        return;
    /* Fail on a conflict, where libseccomp would silently let the wider rule win. */
    for (const struct rule *other = rules; other < rules + rule_count; other++)
        require(other->action == rule.action || !can_both_match(other, &rule), "give two answers to",
                rule.call);
    require(rule_count < LENGTH(rules), "list", rule.call);
    rules[rule_count++] = rule;
}

static void add_rules(const struct rule *list, size_t count, int variant)
{
    for (size_t i = 0; i < count; i++)
        add_rule(list[i], variant);
}

static void add_names(const char *const *groups, struct rule rule, int variant)
{
    for (; *groups; groups++)
        for (char *rest = strdup(*groups); (rule.call = strsep(&rest, " "));)
            add_rule(rule, variant);
}

static void print_program(const char *name, int variant, uint32_t default_action)
{
    scmp_filter_ctx filter = seccomp_init(default_action);
    require(filter, "start", "a filter");
    if (architecture != seccomp_arch_native())
        require(seccomp_arch_add(filter, architecture) == 0 &&
                    seccomp_arch_remove(filter, SCMP_ARCH_NATIVE) == 0,
                "select", "the architecture");
    /* An i386 or x32 call kills the whole process, not just the thread as by default. Optimization level 2
     * makes a binary tree, which the kernel loads faster. */
    require(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) == 0 &&
                seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, rule_count ? 2 : 1) == 0,
            "configure", "a filter");
    for (const struct rule *rule = rules; rule < rules + rule_count; rule++) {
        unsigned tests = 0;
        while (tests < LENGTH(rule->tests) && rule->tests[tests].op)
            tests++;
        uint32_t action =
            variant == FILTER_TRACED && rule->action == SCMP_ACT_NOTIFY ? SCMP_ACT_TRACE(0) : rule->action;
        require(seccomp_rule_add_array(filter, action, seccomp_syscall_resolve_name(rule->call), tests,
                                       rule->tests) == 0,
                "add", rule->call);
    }
    int exported = memfd_create("filter", 0);
    require(exported >= 0 && seccomp_export_bpf(filter, exported) == 0 && lseek(exported, 0, SEEK_SET) == 0,
            "export", "a filter");
    printf("static const struct sock_filter %s%d[] = {\n", name, variant);
    for (struct sock_filter step; read(exported, &step, sizeof step) == sizeof step;)
        printf("{%u, %u, %u, %uU},\n", step.code, step.jt, step.jf, step.k);
    puts("};");
    close(exported);
    seccomp_release(filter);
}

static void print_notifying_rules(bool are_refusals)
{
    for (const struct rule *rule = rules; rule < rules + rule_count; rule++) {
        if (rule->action != SCMP_ACT_NOTIFY || (rule->meaning == CALL_REFUSED) != are_refusals)
            continue;
        printf("{%d, \"%s\", %u, {", syscall_number(rule), rule->call, rule->meaning);
        /* Only masked tests are printed. Omitting the others widens the rule, so no refusal is missed. */
        for (const struct scmp_arg_cmp *test = rule->tests; test < rule->tests + LENGTH(rule->tests); test++)
            if (test->op == SCMP_CMP_MASKED_EQ)
                printf("[%u] = {%" PRIu64 "U, %" PRIu64 "U}, ", test->arg, test->datum_a, test->datum_b);
        puts(rule->tests[0].op == SCMP_CMP_MASKED_EQ ? "}}," : "{0}}},");
    }
}

/* The calls take `count` ids, from the argument `first` on. */
static void add_id_calls(const char *const *calls, enum call_meaning meaning, unsigned first, unsigned count,
                         int variant)
{
    add_names(calls, (struct rule){NOTIFY(NULL, meaning)}, variant);
    for (size_t id = 0;
         (variant == FILTER_GUEST || lacks_listener(variant)) && id < LENGTH(usual_foreign_ids); id++)
        for (unsigned index = first; index < first + count; index++)
            add_names(calls,
                      (struct rule){ANSWER(NULL, EPERM), .tests = {INT_IS(index, usual_foreign_ids[id])}},
                      variant);
}

static void add_signal_call(const char *call, enum call_meaning meaning, unsigned index, int variant)
{
    for (size_t i = 0; i < LENGTH(sent_signals); i++)
        add_rule((struct rule){NOTIFY(call, meaning),
                               .tests = {BITS(index, ~(sent_signals[i].count - 1), sent_signals[i].first)}},
                 variant);
}

static void add_traced_exceptions(void)
{
    add_names(refused_calls, (struct rule){REFUSE(NULL)}, FILTER_TRACED);
    add_names(traced_calls, (struct rule){TRACE(NULL)}, FILTER_TRACED);
    add_names(unsupported_calls, (struct rule){ANSWER(NULL, EOPNOTSUPP)}, FILTER_TRACED);
    add_rules(traced_exceptions, LENGTH(traced_exceptions), FILTER_TRACED);
    /* The tracer decides on each socket, and a job has no PID 1. */
    for (const struct rule *rule = exceptions; rule < exceptions + LENGTH(exceptions); rule++)
        if (strcmp(rule->call, "socket") != 0 && strcmp(rule->call, "prlimit64") != 0 &&
            strcmp(rule->call, "sched_setscheduler") != 0)
            add_rule(*rule, FILTER_WATCHDOG);
}

static void add_untraced_calls(void)
{
    add_names(untraced_calls, (struct rule){ALLOW(NULL)}, FILTER_TRACED);
    for (const struct rule *rule = narrow_rules; rule < narrow_rules + LENGTH(narrow_rules); rule++)
        if (strcmp(rule->call, "personality") == 0)
            add_rule(*rule, FILTER_TRACED);
    for (size_t i = 0; i < LENGTH(harmless_ioctls); i++)
        add_rule((struct rule){ALLOW("ioctl"), .tests = {INT_IS(1, harmless_ioctls[i])}}, FILTER_TRACED);
}

/* The processes that run no job have short lists of their own. */
static const char *const *const own_calls[FILTER_VARIANTS] = {
    [FILTER_CHECKER] = checker_calls,     [FILTER_PROXY] = proxy_calls,       [FILTER_REAPER] = reaper_calls,
    [FILTER_PUBLISHER] = publisher_calls, [FILTER_UNPACKER] = unpacker_calls,
};

static void add_exceptions(int variant)
{
    if (variant == FILTER_SHARED) {
        add_rules(shared_exceptions, LENGTH(shared_exceptions), variant);
        return;
    }
    if (!own_calls[variant] || variant == FILTER_UNPACKER)
        add_rules(host_file_exceptions, LENGTH(host_file_exceptions), variant);
    if (variant == FILTER_TRACED)
        add_traced_exceptions();
    if (variant == FILTER_REAPER)
        add_rule(reaper_exception, variant);
    if (variant == FILTER_RUNSC)
        add_rules(runsc_exceptions, LENGTH(runsc_exceptions), variant);
    if (variant >= FILTER_CHECKER && variant != FILTER_SILENT && variant != FILTER_GUEST &&
        variant != FILTER_TEMPLATE)
        return;
    add_names(refused_calls, (struct rule){REFUSE(NULL)}, variant);
    add_rules(exceptions, LENGTH(exceptions), variant);
    add_id_calls(set_id_calls, CALL_SET_ID, 0, 1, variant);
    add_id_calls(set_two_ids_calls, CALL_SET_TWO_IDS, 0, 2, variant);
    add_id_calls(set_three_ids_calls, CALL_SET_THREE_IDS, 0, 3, variant);
    add_id_calls(chown_calls, CALL_CHOWN, 1, 2, variant);
    add_id_calls(chown_at_calls, CALL_CHOWN_AT, 2, 2, variant);
    add_rules(observations, LENGTH(observations), variant);
    add_signal_call("kill", CALL_SEND_SIGNAL, 1, variant);
    add_signal_call("tgkill", CALL_SEND_SIGNAL_TO_THREAD, 2, variant);
    add_names(path_calls, (struct rule){NOTIFY(NULL, CALL_PATH), .only_with = FILTER_PATHS}, variant);
    add_names(path_at_calls, (struct rule){NOTIFY(NULL, CALL_PATH_AT), .only_with = FILTER_PATHS}, variant);
}

static void add_allowlist(int variant)
{
    const struct rule allow = {ALLOW(NULL)};
    if (variant == FILTER_SHARED)
        return;
    if (variant == FILTER_TRACED) {
        add_untraced_calls();
        return;
    }
    if (own_calls[variant]) {
        add_names(own_calls[variant], allow, variant);
        add_rules(proxy_rules, variant == FILTER_PROXY ? LENGTH(proxy_rules) : 0, variant);
        return;
    }
    add_names(allowed_calls, allow, variant);
    add_rules(narrow_rules, LENGTH(narrow_rules), variant);
    if (variant == FILTER_TEMPLATE)
        add_names(forking_calls, allow, variant);
    if (variant == FILTER_RUNSC)
        add_names(runsc_calls, allow, variant);
    else
        add_names(supervised_calls, allow, variant);
}

static void print_filter(int variant)
{
    rule_count = 0;
    add_exceptions(variant);
    print_program("exceptions", variant, SCMP_ACT_ALLOW);
    printf("static const struct reported_call reported%d[] = {\n", variant);
    print_notifying_rules(true);
    print_notifying_rules(false);
    puts("{0}};");

    /* Of the two programs' answers the kernel takes the stricter, and ENOSYS is stricter than a notification.
     * So the allowlist must allow what the exceptions refuse, for their answer to apply. */
    size_t kept = 0;
    for (struct rule *rule = rules; rule < rules + rule_count; rule++)
        if (rule->action != SCMP_ACT_NOTIFY || rule->meaning == CALL_REFUSED ||
            rule->meaning == CALL_TRACED) {
            rule->action = SCMP_ACT_ALLOW;
            rules[kept++] = *rule;
        }
    rule_count = kept;
    add_allowlist(variant);
    print_program("allowlist", variant,
                  variant == FILTER_CHECKER ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_ERRNO(ENOSYS));
}

int main(int argc, char **argv)
{
    architecture = argc == 2 ? seccomp_arch_resolve_name(argv[1]) : 0;
    require(architecture == SCMP_ARCH_X86_64 || architecture == SCMP_ARCH_AARCH64, "compile for",
            "anything but x86_64 and aarch64");
    puts("#include \"core/filter.h\"\n"
         "#define PROGRAM(steps) {sizeof steps / sizeof *steps, (struct sock_filter *)steps}");
    for (int variant = 0; variant < FILTER_VARIANTS; variant++)
        print_filter(variant);
    puts("const struct filter filters[] = {");
    for (int variant = 0; variant < FILTER_VARIANTS; variant++)
        printf("{PROGRAM(allowlist%d), PROGRAM(exceptions%d), reported%d},\n", variant, variant, variant);
    puts("};");
    return fflush(stdout) != 0 || ferror(stdout);
}
