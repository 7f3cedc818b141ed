/* glovebox: picks the command. */
#include "broker/broker.h"
#include "broker/log.h"
#include "build_config.h"
#include "cli/client.h"
#include "cli_text.h" /* help.txt and doctor.py, by embed.py */

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static int run(struct options *options)
{
    struct buffer params = {0};
    enum exit_status status =
        params_build(options, &params) ? client_run(options, buffer_span(&params)) : EXIT_USAGE;
    buffer_free(&params);
    return (int)status;
}

static int serve(struct options *options)
{
    return (int)broker_serve(&options->config);
}

/* A layer that can't be applied ends the run before it begins, with the step and the fix. */
static int doctor(struct options *options)
{
    bool has_landlock = true;
    for (size_t i = 0; i < options->config.setting_count; i++)
        has_landlock &= strcmp(options->config.settings[i], "no-landlock=1") != 0;
    struct buffer params = {0};
    buffer_put(&params, SPAN("{\"stream\":true,\"inputs\":{\"LANDLOCK\":"));
    buffer_put(&params, has_landlock ? SPAN("true},\"code\":") : SPAN("false},\"code\":"));
    params_put_string(&params, SPAN(doctor_py));
    buffer_put(&params, SPAN("}"));

    enum exit_status status = EXIT_USAGE;
    if (!params.failed && options_add_setting(options, "unrestricted", "1"))
        status = client_run(options, buffer_span(&params));
    buffer_free(&params);
    if (status == EXIT_USAGE)
        return EXIT_USAGE;
    puts(status == EXIT_COMPLETED ? "The sandbox works on this host."
                                  : "FAILED  The sandbox does not work here; no program will run.");
    return status == EXIT_COMPLETED ? EXIT_COMPLETED : EXIT_UNAVAILABLE;
}

static bool add_count(struct options *options, const char *key, uint64_t count)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, count);
    return options_add_setting(options, key, text);
}

/* The tables are compiled into glovebox-executor, which enforces them, so it prints them too. */
static int policy(struct options *options)
{
    struct launch_request request = config_launch_request(&options->config.limits);
    struct buffer limits = {0};
    limits_put(&limits, &options->config.limits);
    buffer_put(&limits, SPAN("\0"));
    struct spawn spawn;
    if (!limits.failed && options_add_setting(options, "limits", (const char *)limits.bytes) &&
        add_count(options, "address_space_mb", request.address_space_mb) &&
        add_count(options, "scratch_mb", request.scratch_mb) &&
        add_count(options, "max_threads", request.max_threads) &&
        (!options->json || options_add_setting(options, "json", "1")) &&
        spawn_prepare(&spawn, &options->config, "policy")) {
        spawn_exec(&spawn);
        log_line("start glovebox-executor: %s", strerror(errno));
    }
    buffer_free(&limits);
    return EXIT_UNAVAILABLE;
}

static const struct {
    const char *name;
    enum command command;
    int (*perform)(struct options *options);
} commands[] = {
    {"run", COMMAND_RUN, run},
    {"serve", COMMAND_SERVE, serve},
    {"doctor", COMMAND_DOCTOR, doctor},
    {"policy", COMMAND_POLICY, policy},
};

static const char *find_help_or_version(char **arguments)
{
    for (; *arguments && strcmp(*arguments, "--") != 0; arguments++) {
        if (strcmp(*arguments, "--help") == 0 || strcmp(*arguments, "-h") == 0)
            return help_txt;
        if (strcmp(*arguments, "--version") == 0)
            return "glovebox " BUILD_VERSION "\n";
    }
    return NULL;
}

/* Or a socket of ours could land on 0 to 2, and be written to by mistake. */
static bool fill_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

int main(int count, char **arguments)
{
    static struct options options;
    if (!fill_standard_descriptors())
        return EXIT_UNAVAILABLE;
    const char *text = find_help_or_version(arguments);
    if (text)
        return fputs(text, stdout) < 0 || fflush(stdout) != 0;
    for (size_t i = 0; count > 1 && i < COUNT_OF(commands); i++)
        if (strcmp(arguments[1], commands[i].name) == 0)
            return options_parse(&options, commands[i].command, arguments + 2)
                       ? commands[i].perform(&options)
                       : EXIT_USAGE;
    log_line("%s%s; the commands are run, serve, doctor and policy; see glovebox --help",
             count > 1 ? "unknown command " : "no command", count > 1 ? arguments[1] : "");
    return EXIT_USAGE;
}
