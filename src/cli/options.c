#include "cli/options.h"

#include "broker/log.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

enum kind {
    SWITCH,
    TEXT,
    LIST,
    COUNT,
    EXECUTOR_SWITCH, /* these three go to glovebox-executor under the flag's name */
    EXECUTOR_TEXT,
    EXECUTOR_PATH,
};

struct flag {
    const char *name;
    unsigned commands;
    enum kind kind;
    size_t offset;
    uint64_t least, most;
};

#define AT(member) offsetof(struct options, member)
#define ANY (COMMAND_RUN | COMMAND_SERVE | COMMAND_DOCTOR | COMMAND_POLICY)

static const struct flag flags[] = {
    {"json", COMMAND_RUN | COMMAND_POLICY, SWITCH, AT(json), 0, 0},
    {"input", COMMAND_RUN, LIST, AT(inputs), 0, 0},
    {"file", COMMAND_RUN, LIST, AT(files), 0, 0},
    {"out", COMMAND_RUN, TEXT, AT(out), 0, 0},
    {"stdio", COMMAND_SERVE, SWITCH, AT(stdio), 0, 0},
    {"listen", COMMAND_SERVE, TEXT, AT(config.listen), 0, 0},
    {"token-file", COMMAND_SERVE, TEXT, AT(config.token_file), 0, 0},
    {"no-auth", COMMAND_SERVE, SWITCH, AT(config.no_auth), 0, 0},
    {"max-connections", COMMAND_SERVE, COUNT, AT(config.max_connections), 1, 1 << 20},
    {"handshake-ms", COMMAND_SERVE, COUNT, AT(config.handshake_ms), 1, INT32_MAX},
    {"idle-ms", COMMAND_SERVE, COUNT, AT(config.idle_ms), 0, INT32_MAX},
    {"ping-ms", COMMAND_SERVE, COUNT, AT(config.ping_ms), 0, INT32_MAX},
    {"drain-ms", COMMAND_SERVE, COUNT, AT(config.drain_ms), 0, INT32_MAX},
    {"max-runs", ANY, COUNT, AT(config.max_runs), 1, 4096},
    {"template-runs", ANY, COUNT, AT(config.template_runs), 1, INT32_MAX},
    {"audit-log", ANY, TEXT, AT(config.audit_log), 0, 0},
    {"user", ANY, TEXT, AT(config.user), 0, 0},
    {"unrestricted", ANY, EXECUTOR_SWITCH, 0, 0, 0},
    {"no-landlock", ANY, EXECUTOR_SWITCH, 0, 0, 0},
    {"allow", ANY, EXECUTOR_TEXT, 0, 0, 0},
    {"preload", ANY, EXECUTOR_TEXT, 0, 0, 0},
    {"syscalls", ANY, EXECUTOR_TEXT, 0, 0, 0},
    {"packages", ANY, EXECUTOR_PATH, 0, 0, 0},
    {"read-only", ANY, EXECUTOR_PATH, 0, 0, 0},
};

#define UNSET UINT64_MAX

/* A limit has a flag by its name in the protocol, with dashes. */
static bool find_flag(const char *name, struct flag *flag)
{
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        *flag = flags[i];
        if (strcmp(name, flag->name) == 0)
            return true;
    }
    for (size_t i = 0; i < LIMIT_COUNT; i++) {
        const struct limit_rule *rule = &limit_rules[i];
        size_t at = 0;
        while (name[at] && name[at] == (rule->name[at] == '_' ? '-' : rule->name[at]))
            at++;
        *flag = (struct flag){
            name, ANY, COUNT, AT(config.limits.of) + i * sizeof(uint64_t), rule->least, rule->most};
        if (!name[at] && !rule->name[at])
            return true;
    }
    return false;
}

static bool read_count(const struct flag *flag, const char *text, uint64_t *count)
{
    *count = strtoull(text, NULL, 10);
    return (!text[strspn(text, "0123456789")] && *count >= flag->least && *count <= flag->most) ||
           log_line("--%s %s: expected a whole number from %" PRIu64 " to %" PRIu64, flag->name,
                    text, flag->least, flag->most);
}

bool options_add_setting(struct options *options, const char *key, const char *value)
{
    struct config *config = &options->config;
    char *setting;
    if (config->setting_count == CONFIG_MAX_SETTINGS)
        return log_line("--%s: more than %d settings in all", key, CONFIG_MAX_SETTINGS);
    if (asprintf(&setting, "%s=%s", key, value) < 0)
        return log_line(RPC_NO_MEMORY);
    config->settings[config->setting_count++] = setting;
    return true;
}

static bool is_within(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    return strncmp(path, folder, size) == 0 && (path[size] == '\0' || path[size] == '/');
}

/* A path is shown under the name that it was given, if that is absolute and plain. */
static bool add_path(struct options *options, const char *key, const char *given)
{
    struct config *config = &options->config;
    char real[PATH_MAX];
    struct stat status;
    if (!realpath(given, real) || stat(real, &status) != 0)
        return log_line("--%s %s: %s", key, given, strerror(errno));
    if (!S_ISDIR(status.st_mode) && (!S_ISREG(status.st_mode) || strcmp(key, "packages") == 0))
        return log_line("--%s %s: not a folder%s", key, given,
                        *key == 'r' ? " or a plain file" : "");
    if (strcmp(real, "/") == 0 || strcmp(real, "/tmp") == 0 || strcmp(real, "/dev") == 0 ||
        is_within(real, "/proc") || is_within(real, LAUNCH_STAGE))
        return log_line("--%s %s: /, /tmp, /dev, /proc and /sys can't be shown", key, given);
    if (config->path_count == LAUNCH_MAX_PATHS)
        return log_line("--%s: more than %d paths in all", key, LAUNCH_MAX_PATHS);

    bool is_plain = given[0] == '/' && !strstr(given, "/.") && !strstr(given, "//") &&
                    given[strlen(given) - 1] != '/' && !is_within(given, "/proc");
    if (!options_add_setting(options, key, is_plain ? given : real))
        return false;
    config->paths[config->path_count++] =
        config->settings[config->setting_count - 1] + strlen(key) + 1;
    return true;
}

static bool add_to_list(struct option_list *list, const char *name, const char *value)
{
    if (list->count == OPTIONS_MAX_LIST)
        return log_line("--%s: given more than %d times", name, OPTIONS_MAX_LIST);
    list->items[list->count++] = value;
    return true;
}

static bool apply_flag(struct options *options, const struct flag *flag, const char *value)
{
    void *member = (char *)options + flag->offset;
    if (strcmp(flag->name, "syscalls") == 0 && strcmp(value, "allowlist") != 0 &&
        strcmp(value, "denylist") != 0)
        return log_line("--syscalls %s: expected allowlist or denylist", value);
    switch (flag->kind) {
    case SWITCH:
        *(bool *)member = true;
        return true;
    case TEXT:
        *(const char **)member = value;
        return true;
    case LIST:
        return add_to_list(member, flag->name, value);
    case COUNT:
        return read_count(flag, value, member);
    case EXECUTOR_PATH:
        return add_path(options, flag->name, value);
    default:
        return options_add_setting(options, flag->name, value);
    }
}

/* Reads "--name", "--name value" or "--name=value", and steps over what it has used. */
static bool read_flag(struct options *options, char ***rest)
{
    const char *argument = **rest, *equals = strchr(argument, '=');
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(argument + 2, "="), argument + 2);
    struct flag flag;
    if (argument[1] != '-' || !find_flag(name, &flag))
        return log_line("unknown flag %s; see glovebox --help", argument);
    if (!(flag.commands & options->command))
        return log_line("--%s is not a flag of this command; see glovebox --help", name);

    if (flag.kind == SWITCH || flag.kind == EXECUTOR_SWITCH)
        return equals ? log_line("--%s takes no value", name) : apply_flag(options, &flag, "1");
    const char *value = equals ? equals + 1 : *++*rest;
    return value && *value ? apply_flag(options, &flag, value)
                           : log_line("--%s needs a value", name);
}

/* Two defaults follow other limits. */
static bool settle_limits(struct limits *limits)
{
    struct limits standard = limits_standard();
    uint64_t *deadline = &limits->of[LIMIT_DEADLINE_MS], *output = &limits->of[LIMIT_OUTPUT_BYTES];
    uint64_t timeout = limits->of[LIMIT_TIMEOUT_MS], quarter = limits->of[LIMIT_MESSAGE_BYTES] / 4;
    if (*deadline == UNSET)
        *deadline = MAX(timeout, standard.of[LIMIT_DEADLINE_MS]);
    if (*output == UNSET)
        *output = MIN(quarter, standard.of[LIMIT_OUTPUT_BYTES]);
    return *output <= limits_output_ceiling(limits) ||
           log_line("--max-output-bytes: both streams must fit in one message, so at most %" PRIu64
                    "; raise --max-message-bytes",
                    limits_output_ceiling(limits));
}

static bool check_combination(const struct options *options)
{
    const struct config *config = &options->config;
    if (options->command == COMMAND_RUN && !options->program)
        return log_line("run needs a FILE, or - for standard input");
    if (options->command == COMMAND_SERVE && options->stdio == (config->listen != NULL))
        return log_line("serve needs either --stdio or --listen HOST:PORT");
    if ((config->token_file || config->no_auth) && !config->listen)
        return log_line("--token-file and --no-auth go with --listen");
    return !config->token_file || !config->no_auth ||
           log_line("--token-file and --no-auth contradict each other");
}

bool options_parse(struct options *options, enum command command, char **arguments)
{
    options->command = command;
    options->config = (struct config){
        .limits = limits_standard(),
        .max_runs = 16,
        .max_connections = 1024,
        .handshake_ms = 10000,
        .idle_ms = 900000,
        .ping_ms = 30000,
        .drain_ms = 5000,
    };
    struct limits *limits = &options->config.limits;
    limits->of[LIMIT_DEADLINE_MS] = limits->of[LIMIT_OUTPUT_BYTES] = UNSET;

    bool flags_ended = false;
    for (; *arguments; arguments++) {
        const char *argument = *arguments;
        if (!flags_ended && strcmp(argument, "--") == 0) {
            flags_ended = true;
        } else if (!flags_ended && argument[0] == '-' && argument[1]) {
            if (!read_flag(options, &arguments))
                return false;
        } else if (command == COMMAND_RUN && !options->program) {
            options->program = argument;
        } else {
            return log_line("unexpected argument %s; see glovebox --help", argument);
        }
    }
    return settle_limits(limits) && check_combination(options);
}
