/* A build tool: prints the filters as C, so that sbxrun neither links libseccomp nor compiles at start-up.
 * The one argument is the architecture, as in `uname -m`.
 *
 * In libseccomp a wide rule swallows a narrow one. So each layer of exceptions is compiled as a filter of its
 * own, and its "allow" becomes a jump to the next layer. */
#include "filter/compact.h"
#include "filter/rules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static uint32_t architecture;
static struct program program, compacted;
static struct reported_call reported[MAX_CALL_NUMBER];

void require(bool holds, const char *what, const char *subject)
{
    if (!holds) {
        fprintf(stderr, "filter_compiler: cannot %s %s\n", what, subject);
        exit(1);
    }
}

static scmp_filter_ctx begin_layer(uint32_t default_action)
{
    scmp_filter_ctx layer = seccomp_init(default_action);
    require(layer, "start", "a filter");
    if (architecture != seccomp_arch_native())
        require(seccomp_arch_add(layer, architecture) == 0 &&
                    seccomp_arch_remove(layer, SCMP_ARCH_NATIVE) == 0,
                "select", "the architecture");
    /* For i386 and x32 calls. The default would kill only the thread. */
    require(seccomp_attr_set(layer, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) == 0, "configure",
            "a filter");
    return layer;
}

static void end_layer(scmp_filter_ctx layer, bool falls_through)
{
    int exported = memfd_create("filter", 0);
    require(exported >= 0 && seccomp_export_bpf(layer, exported) == 0, "export", "a filter");
    struct sock_filter *steps = program.steps;
    ssize_t bytes =
        pread(exported, steps + program.length, (BPF_MAXINSNS - program.length) * sizeof *steps, 0);
    require(bytes > 0 && bytes == lseek(exported, 0, SEEK_END), "read back", "a filter");
    size_t end = program.length + (size_t)bytes / sizeof *steps;
    for (size_t i = program.length; falls_through && i < end; i++)
        if (steps[i].code == (BPF_RET | BPF_K) && steps[i].k == SCMP_ACT_ALLOW)
            steps[i] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(end - i - 1));
    program.length = end;
    close(exported);
    seccomp_release(layer);
}

static void add_rule(scmp_filter_ctx layer, const struct rule *rule, int variant)
{
    int number = seccomp_syscall_resolve_name_arch(architecture, rule->call);
    /* An older libseccomp does not know this one, which then gets ENOSYS. Any other unknown name is a typo.
     */
    require(number != __NR_SCMP_ERROR || strcmp(rule->call, "fchmodat2") == 0, "find", rule->call);
    uint32_t action = rule->action;
    if (variant == FILTER_UNHEARD && action == SCMP_ACT_NOTIFY)
        action = rule->meaning == CALL_REFUSED ? SCMP_ACT_ERRNO(EPERM) : 0;
    if (number < 0 || !action || (rule->only_with & ~(variant < FILTER_CHECKER ? variant : 0)))
        return;
    unsigned tests = 0;
    while (tests < COUNT(rule->tests) && rule->tests[tests].op)
        tests++;
    require(seccomp_rule_add_array(layer, action, seccomp_syscall_resolve_name(rule->call), tests,
                                   rule->tests) == 0,
            "add", rule->call);
    if (action == SCMP_ACT_NOTIFY && (!reported[number].name || rule->meaning != CALL_REFUSED)) {
        require(number < MAX_CALL_NUMBER, "list", rule->call);
        free((void *)reported[number].name);
        reported[number] = (struct reported_call){number, strdup(rule->call), rule->meaning};
    }
}

static void add_rules(scmp_filter_ctx layer, const struct rule *rules, size_t count, int variant)
{
    for (size_t i = 0; i < count; i++)
        add_rule(layer, &rules[i], variant);
}

static void add_names(scmp_filter_ctx layer, const char *const *groups, struct rule rule, int variant)
{
    for (; *groups; groups++) {
        char *names = strdup(*groups), *rest = names;
        while ((rule.call = strsep(&rest, " ")))
            add_rule(layer, &rule, variant);
        free(names);
    }
}

static void compile_job_filter(int variant)
{
    scmp_filter_ctx layer = begin_layer(SCMP_ACT_ALLOW);
    add_rules(layer, first_exceptions, COUNT(first_exceptions), variant);
    end_layer(layer, true);

    layer = begin_layer(SCMP_ACT_ALLOW);
    add_rules(layer, exceptions, COUNT(exceptions), variant);
    add_names(layer, identity_calls, (struct rule){ANSWER(NULL, EPERM), .tests = {INT_IS(0, NOBODY)}},
              variant);
    add_names(layer, path_calls, (struct rule){TELL(NULL, CALL_PATH), .only_with = FILTER_PATHS}, variant);
    add_names(layer, path_at_calls, (struct rule){TELL(NULL, CALL_PATH_AT), .only_with = FILTER_PATHS},
              variant);
    end_layer(layer, true);

    if (variant < FILTER_CHECKER && (variant & thread_exception.only_with)) {
        layer = begin_layer(SCMP_ACT_ALLOW);
        add_rule(layer, &thread_exception, variant);
        end_layer(layer, true);
    }

    layer = begin_layer(SCMP_ACT_ERRNO(ENOSYS));
    add_names(layer, allowed_calls, (struct rule){ALLOW(NULL)}, variant);
    add_names(layer, refused_calls, (struct rule){REFUSE(NULL)}, variant);
    add_rules(layer, narrow_rules, COUNT(narrow_rules), variant);
    end_layer(layer, false);
}

static void compile_runsc_filter(void)
{
    scmp_filter_ctx layer = begin_layer(SCMP_ACT_ALLOW);
    add_rules(layer, first_exceptions, COUNT(first_exceptions), FILTER_RUNSC);
    add_rules(layer, runsc_exceptions, COUNT(runsc_exceptions), FILTER_RUNSC);
    end_layer(layer, true);

    layer = begin_layer(SCMP_ACT_ERRNO(ENOSYS));
    add_names(layer, allowed_calls, (struct rule){ALLOW(NULL)}, FILTER_RUNSC);
    add_names(layer, runsc_calls, (struct rule){ALLOW(NULL)}, FILTER_RUNSC);
    add_rules(layer, narrow_rules, COUNT(narrow_rules), FILTER_RUNSC);
    end_layer(layer, false);
}

static void compile_helper_filter(int variant)
{
    bool is_proxy = variant == FILTER_PROXY;
    scmp_filter_ctx layer = begin_layer(is_proxy ? SCMP_ACT_ERRNO(ENOSYS) : SCMP_ACT_KILL_PROCESS);
    add_names(layer, is_proxy ? proxy_calls : checker_calls, (struct rule){ALLOW(NULL)}, variant);
    add_rules(layer, proxy_rules, is_proxy ? COUNT(proxy_rules) : 0, variant);
    end_layer(layer, false);
}

static void compile(int variant)
{
    program.length = 0;
    if (variant < FILTER_CHECKER || variant == FILTER_UNHEARD)
        compile_job_filter(variant);
    else if (variant == FILTER_RUNSC)
        compile_runsc_filter();
    else
        compile_helper_filter(variant);
}

int main(int argc, char **argv)
{
    architecture = argc == 2 ? seccomp_arch_resolve_name(argv[1]) : 0;
    require(architecture == SCMP_ARCH_X86_64 || architecture == SCMP_ARCH_AARCH64, "compile for",
            "anything but x86_64 and aarch64");
    puts("#include \"jail/filter.h\"");
    for (int variant = 0; variant < FILTER_VARIANTS; variant++) {
        compile(variant);
        compact(&program, architecture, &compacted);
        require_same_verdicts(&program, &compacted, architecture);
        printf("static const struct sock_filter program%d[%zu] = {\n", variant, compacted.length);
        for (const struct sock_filter *step = compacted.steps; step < compacted.steps + compacted.length;
             step++)
            printf("{%u, %u, %u, %uU},\n", step->code, step->jt, step->jf, step->k);
        puts("};");
    }
    puts("const struct sock_fprog filter_programs[] = {");
    for (int variant = 0; variant < FILTER_VARIANTS; variant++)
        printf("{sizeof program%d / sizeof *program%d, (struct sock_filter *)program%d},\n", variant, variant,
               variant);
    puts("};\nconst struct reported_call reported_calls[] = {");
    for (const struct reported_call *call = reported; call < reported + COUNT(reported); call++)
        if (call->name)
            printf("{%d, \"%s\", %u},\n", call->number, call->name, call->meaning);
    puts("};\nconst size_t reported_call_count = sizeof reported_calls / sizeof *reported_calls;");
    return fflush(stdout) != 0 || ferror(stdout);
}
