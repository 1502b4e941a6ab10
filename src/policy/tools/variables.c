/* The caller's variables that a toolchain needs. Only a path that is brought, a name or a version is passed
 * on, and never free text, which could hold a secret. */
#include "policy/tools/tools.h"

#include "util/path.h"

#include <string.h>

#define PYTHONS "python3 python uv"
#define JVM_TOOLS "java javac mvn gradle"

/* Each names an installation, which has that program or file. */
static const struct {
    const char *name, *sign, *tools;
} installations[] = {
    {"VIRTUAL_ENV", "bin/python", PYTHONS},
    {"CONDA_PREFIX", "conda-meta", PYTHONS " conda"},
    {"GOROOT", "bin/go", "go"},
    {"JAVA_HOME", "bin/java", JVM_TOOLS},
    {"MAVEN_HOME", "bin/mvn", "mvn"},
    {"M2_HOME", "bin/mvn", "mvn"},
    {"GRADLE_HOME", "bin/gradle", "gradle"},
};

static const struct {
    const char *names, *tools;
} plain_values[] = {
    {"PYTHONNOUSERSITE PYTHONOPTIMIZE PYTHONHASHSEED PYTHONDEVMODE PYTHONSAFEPATH", PYTHONS},
    {"PYTHONWARNINGS PYTEST_ADDOPTS", PYTHONS},
    {"UV_PYTHON UV_PYTHON_PREFERENCE UV_OFFLINE UV_FROZEN UV_LOCKED UV_NO_SYNC UV_PROJECT_ENVIRONMENT", "uv"},
    {"GOTOOLCHAIN GO111MODULE GOEXPERIMENT GOWORK GODEBUG GOOS GOARCH GOAMD64 CGO_ENABLED", "go"},
    {"RUSTUP_TOOLCHAIN CARGO_NET_OFFLINE RUSTFLAGS RUSTDOCFLAGS", "cargo rustc"},
    {"NODE_ENV", "node"},
    {"BUNDLE_WITH BUNDLE_WITHOUT RUBYOPT", "ruby"},
};

enum { MAX_PLAIN_VALUE = 100 };

/* A mere name or version. */
static bool is_plain_value(const char *value)
{
    size_t length = strspn(value, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._+-=,");
    return !value[length] && length <= MAX_PLAIN_VALUE;
}

static bool has_label(const list_setting *settings, const char *name)
{
    FOR_EACH (setting, *settings)
        if (same(setting->label, name))
            return true;
    return false;
}

bool job_has_variable(const struct tools *tools, const char *name)
{
    const struct policy *policy = tools->exposure.policy;
    return has_label(&policy->variables, name) || has_label(&policy->request->profile.env, name);
}

static void pass(struct tools *tools, const char *name, const char *value)
{
    if (!job_has_variable(tools, name))
        variable_set(tools->exposure.policy, name, value, "the caller's");
}

static void bring_installations(struct tools *tools)
{
    for (size_t i = 0; i < LENGTH(installations); i++) {
        const char *name = installations[i].name, *folder = folder_from(name, NULL);
        if (!folder || !has(folder, installations[i].sign) ||
            (!tools->is_auto && !tools_find(tools, installations[i].tools)))
            continue;
        tools->exposure.reason = arena_format("the caller's %s", name);
        const char *programs = folder_bring(tools, path_join(folder, "bin"));
        if (programs)
            pass(tools, name, path_parent(programs));
    }
}

/* A flag such as -ldflags can hold anything. */
static void pass_go_flags(struct tools *tools)
{
    static const char *const kept[] = {"-mod=",     "-tags=",      "-buildvcs", "-race",
                                       "-trimpath", "-modcacherw", "-count="};
    string_list flags = split(variable("GOFLAGS"), " ");
    scoped_buffer passed = {0};
    FOR_EACH (flag, flags) {
        size_t i = 0;
        while (i < LENGTH(kept) && !starts_with(*flag, kept[i]))
            i++;
        if (i < LENGTH(kept) && is_plain_value(*flag))
            buffer_format(&passed, "%s%s", passed.length ? " " : "", *flag);
        else if (tools->exposure.policy->spec.workspace.top)
            tools_warn(tools,
                       "the job does not get all of GOFLAGS, which could hold a secret; pass it with -e");
    }
    if (passed.length)
        pass(tools, "GOFLAGS", arena_string(passed.data));
}

void variables_bring(struct tools *tools)
{
    bring_installations(tools);
    for (size_t i = 0; i < LENGTH(plain_values); i++) {
        string_list names = split(plain_values[i].names, " ");
        FOR_EACH (name, names) {
            const char *value = variable(*name);
            if (!value || job_has_variable(tools, *name) || !tools_find(tools, plain_values[i].tools))
                continue;
            if (is_plain_value(value))
                pass(tools, *name, value);
            else if (tools->exposure.policy->spec.workspace.top)
                tools_warn(tools,
                           arena_format("the job does not get %s, which could hold a secret; pass it with -e",
                                        *name));
        }
    }
    if (variable("GOFLAGS") && !job_has_variable(tools, "GOFLAGS") && tools_find(tools, "go"))
        pass_go_flags(tools);
}

void variables_pack(struct buffer *out)
{
    for (size_t i = 0; i < LENGTH(installations); i++)
        pack_variables(out, installations[i].name);
    for (size_t i = 0; i < LENGTH(plain_values); i++)
        pack_variables(out, plain_values[i].names);
    pack_variables(out, "GOFLAGS");
}
