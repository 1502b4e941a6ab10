/* Builds the reply to tools/list, which tells the model each profile's language, limits and hosts. */
#include "frontend/mcp/tools.h"

#include "frontend/mcp/files.h"
#include "util/path.h"
#include "util/units.h"

#include <glob.h>
#include <inttypes.h>

enum { MAX_LISTED = 40 };

static void add_values(struct buffer *text, const char *prefix, const list_setting *values)
{
    for (size_t i = 0; i < values->count && i < MAX_LISTED; i++)
        buffer_format(text, "%s%s", i ? ", " : prefix, values->items[i].value);
    if (values->count)
        buffer_add_string(text, values->count > MAX_LISTED ? " and more." : ".");
}

static void add_network(struct buffer *text, const struct network_settings *network)
{
    if (!network->allow.count && !network->allow_internal.count) {
        buffer_add_string(text, " No network, so no package can be installed.");
        return;
    }
    buffer_format(
        text, " Network only through the HTTP proxy that is already set, for %" PRIu64 " requests and %s.",
        network->max_requests.value, format_size(network->max_bytes.value).text);
    add_values(text, " Allowed hosts: ", &network->allow);
    add_values(text, " Allowed internal hosts: ", &network->allow_internal);
}

/* Looks in the usual places, since nothing is run to describe a profile. */
static void add_packages(struct buffer *text, const char *interpreter)
{
    static const char *const packages[] = {
        "numpy",   "pandas",      "polars",     "scipy",    "matplotlib", "seaborn",    "plotly",
        "sklearn", "statsmodels", "sympy",      "networkx", "torch",      "tensorflow", "PIL",
        "cv2",     "openpyxl",    "xlsxwriter", "docx",     "pptx",       "pypdf",      "reportlab",
        "pyarrow", "duckdb",      "bs4",        "lxml",     "yaml",       "requests",   "pytest"};
    const char *prefix = path_parent(path_parent(interpreter)), *lead = " Installed packages include: ";
    for (size_t i = 0; starts_with(path_name(interpreter), "python") && i < LENGTH(packages); i++) {
        glob_t found = {0};
        if (glob(arena_format("%s/{,local/}lib{,64}/python3*/{site,dist}-packages/%s", prefix, packages[i]),
                 GLOB_BRACE, NULL, &found) == 0) {
            buffer_format(text, "%s%s", lead, packages[i]);
            lead = ", ";
        }
        globfree(&found);
    }
    buffer_add_string(text, same(lead, ", ") ? "." : "");
}

static void add_profile(struct buffer *text, const struct offer *offer, bool is_default)
{
    const struct profile *profile = &offer->policy->request->profile;
    const struct limit_settings *limits = &profile->limits;
    const char *language = profile->description.value;
    buffer_format(text,
                  "\n- %s%s: %s%sruns a %s file. Limits: %s, %s of memory, %" PRIu64
                  " processes and threads, %s CPU%s, %s of disk. "
                  "Kept of the output: %" PRIu64 " bytes of stdout, %" PRIu64 " of stderr, and %" PRIu64
                  " files of %s in all.",
                  offer->name, is_default ? " (the default)" : "", language ? language : "",
                  language ? "; " : "", profile->suffixes.count ? profile->suffixes.items[0].value : "script",
                  limits->timeout_ms.value == SETTING_OFF ? "no timeout"
                                                          : format_duration(limits->timeout_ms.value).text,
                  format_size(limits->memory.value).text, limits->processes.value,
                  format_thousandths(limits->millicpus.value).text,
                  limits->millicpus.value == 1000 ? "" : "s", format_size(limits->disk.value).text,
                  limits->kept_stdout.value, limits->kept_stderr.value, profile->output.max_files.value,
                  format_size(profile->output.max_size.value).text);
    if (profile->session.live.value)
        buffer_format(text,
                      " It is live: variables, imports, the current folder, background processes and files "
                      "last from call to call, with no session to pass, until it is unused for %s. "
                      "An error or a timeout keeps them; the reply says if they were lost. To start afresh, "
                      "call " TOOL_CLOSE " with this profile.",
                      format_duration(profile->session.idle_ms.value).text);
    if (profile->display.value)
        buffer_add_string(text, " As in a notebook, the last expression's value is returned, and so are open "
                                "matplotlib figures and rich displays, as files. !command, %%bash, %%time, "
                                "%timeit and %%writefile work.");
    if (profile->display.value || profile->session.live.value)
        add_packages(text, offer->policy->job.argv.items[0]);
    if (!profile->output.dir.value)
        buffer_add_string(text, " Files in " OUT_FOLDER " are not saved for the user.");
    add_values(text, " Only these may be written to " OUT_FOLDER ": ", &profile->output.allow);
    add_values(text, " These must be: ", &profile->output.require);
    add_values(text, " Quick to import: ", &profile->preload);
    add_values(text, " Requests get their credentials added for: ", &profile->credentials.host);
    add_network(text, &profile->network);
}

static void add_sharing(struct buffer *text, const struct offer *offers, size_t count, size_t own)
{
    const struct profile *profile = &offers[own].policy->request->profile;
    for (size_t i = 0; profile->session.live.value && i < count; i++) {
        const char *difference;
        if (i == own)
            continue;
        if (profiles_grant_same(profile, &offers[i].policy->request->profile, &difference))
            buffer_format(text, " It has the same files as %s, but its own processes and localhost.",
                          offers[i].name);
        else
            buffer_format(text, " It does not see the files of %s, because they differ in %s.",
                          offers[i].name, difference);
    }
}

static void add_files(struct buffer *text, const struct policy *policy)
{
    const char *lead = arena_format(" Read-only inputs in %s: ",
                                    works_in_place(policy->request) ? IN_PLACE_INPUTS : JOB_FOLDER);
    if (works_in_place(policy->request))
        buffer_format(
            text,
            " The exception is " JOB_FOLDER ", which is the user's real project, %s: every change "
            "there is real, and lasts. Its secrets cannot be read, and tools' settings are read-only.",
            policy->spec.workspace.top);
    else if (has_work_tree(policy->request))
        buffer_add_string(text, " " JOB_FOLDER " starts as a throwaway copy of the user's project.");
    for (size_t i = 0; i < policy->spec.inputs.count && i < MAX_LISTED; i++)
        buffer_format(text, "%s%s%s", i ? ", " : lead, policy->spec.inputs.items[i].target,
                      policy->spec.inputs.items[i].is_folder ? "/" : "");
    if (policy->spec.inputs.count)
        buffer_add_string(text, policy->spec.inputs.count > MAX_LISTED ? " and more." : ".");
}

static json_t *text_property(const char *description)
{
    return json_pack("{ss ss}", "type", "string", "description", description);
}

/* Takes ownership of `properties`. */
static json_t *make_tool(const char *name, const char *description, json_t *properties, const char *required,
                         bool has_network, bool changes_project)
{
    return json_pack("{ss so s{ss so so* sb} s{sb sb}}", "name", name, "description", json_text(description),
                     "inputSchema", "type", "object", "properties", properties, "required",
                     required ? json_pack("[s]", required) : NULL, "additionalProperties", false,
                     "annotations", "destructiveHint",
                     has_network || changes_project || same(name, TOOL_CLOSE) || same(name, TOOL_WRITE),
                     "openWorldHint", has_network);
}

static json_t *make_file_tool(const char *name, const char *action, json_t *properties, json_t *profile,
                              bool has_live)
{
    json_object_set_new(properties, "path",
                        text_property("Within " JOB_FOLDER ", " OUT_FOLDER
                                      " or /tmp, through no link. A relative path starts at " JOB_FOLDER
                                      "."));
    json_object_set_new(properties, "session", text_property("What " TOOL_OPEN " returned."));
    if (has_live)
        json_object_set(properties, "profile", profile);
    return make_tool(
        name,
        arena_format(
            "%s %s", action,
            has_live
                ? "With no session, it uses the files of the live profile that is named, or of the first."
                : "It needs a session."),
        properties, "path", false, false);
}

static void add_session_terms(struct buffer *text, const struct offer *offer)
{
    const struct session_settings *session = &offer->policy->request->profile.session;
    if (isolation_check(&(struct request){.profile = offer->policy->request->profile, .keeps_files = true},
                        &(struct error){0}) < 0)
        buffer_format(text, " Not offered with %s.", offer->name);
    else
        buffer_format(text, " With %s it allows %" PRIu64 " calls, and ends after %s unused or %s in all.",
                      offer->name, session->max_steps.value, format_duration(session->idle_ms.value).text,
                      format_duration(session->lifetime_ms.value).text);
}

json_t *tools_describe(const struct offer *offers, size_t count)
{
    scoped_buffer run = {0};
    scoped_buffer open = {0};
    scoped_json profile = text_property("Which language and limits. In a session, only the language.");
    json_t *names = json_array();
    bool has_network = false;
    bool has_live = false, in_place = works_in_place(offers[0].policy->request);
    const struct sandbox_spec *spec = &offers[0].policy->spec;
    for (size_t i = 0; i < count; i++)
        has_live |= offers[i].policy->request->profile.session.live.value;
    buffer_format(&run,
                  "Runs a program in a %ssandbox, and returns its exit status, stdout and stderr. Print what "
                  "you want to see. The working folder is %s. "
                  "Write files that you want back to " OUT_FOLDER
                  ": PNG and JPEG files return as images, and small text files as text. Nothing else "
                  "outlasts the call, unless you pass a session%s.",
                  has_live ? "" : "fresh ", spec->start_folder ? spec->start_folder : JOB_FOLDER,
                  has_live ? " or the profile is live" : "");
    add_files(&run, offers[0].policy);
    buffer_add_string(&run, " A program that passes a limit is stopped. Profiles:");
    buffer_add_string(&open, "Opens a sandbox whose files in " JOB_FOLDER " and /tmp last from one " TOOL_RUN
                             " call to the next. Variables and processes do not, unless the profile is live. "
                             "Returns the session to pass to " TOOL_RUN ".");
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(names, json_text(offers[i].name));
        add_profile(&run, &offers[i], i == 0);
        add_sharing(&run, offers, count, i);
        add_session_terms(&open, &offers[i]);
        has_network |= offers[i].policy->spec.network.rules.count > 0;
    }
    json_object_set_new(profile, "enum", names);
    const char *session = "What " TOOL_OPEN " returned.";
    return json_pack(
        "[o o o o o]",
        make_tool(TOOL_RUN, run.data,
                  json_pack("{s{ss ss} so sO so so}", "timeout", "type", "number", "description",
                            "Seconds, if less than the profile's limit is wanted.", "code",
                            text_property("The whole program."), "profile", profile, "stdin",
                            text_property("Its standard input."), "session", text_property(session)),
                  "code", has_network, in_place),
        make_tool(TOOL_OPEN, open.data, json_pack("{sO}", "profile", profile), NULL, false, false),
        make_tool(
            TOOL_CLOSE,
            has_live ? "Destroys a session and its files. With a live profile and no session, makes that "
                       "profile, and those with the same files, start afresh."
                     : "Destroys a session and its files.",
            json_pack("{so sO*}", "session", text_property(session), "profile", has_live ? profile : NULL),
            has_live ? NULL : "session", false, false),
        make_file_tool(
            TOOL_WRITE,
            arena_format(
                "Creates or replaces a file in the sandbox, with its folders. Give either text or base64.%s",
                in_place ? " " JOB_FOLDER " is the user's real project, so a change there is real." : ""),
            json_pack("{so so}", "text", text_property("The content, as text."), "base64",
                      text_property("The content, in base64.")),
            profile, has_live),
        make_file_tool(
            TOOL_READ,
            arena_format("Returns a file of the sandbox, of up to %s: text of up to %s as text, PNG and JPEG "
                         "as an image, and any other, such as a spreadsheet or a PDF, as a resource.",
                         format_size(MAX_READ_BYTES).text, format_size(MAX_READ_TEXT_BYTES).text),
            json_object(), profile, has_live));
}
