advice = '''A library is missing. On Debian or Ubuntu:
  sudo apt-get install gcc pkg-config python3-dev libseccomp-dev libcjson-dev libwslay-dev libmd-dev'''

seccomp = dependency('libseccomp', version: '>= 2.5.4', required: false)
cjson = dependency('libcjson', include_type: 'system', required: false)
md = dependency('libmd', required: false)
wslay = cc.find_library('wslay', has_headers: 'wslay/wslay.h', required: false)
python = find_program(get_option('python'), required: false)
if not (seccomp.found() and cjson.found() and md.found() and wslay.found() and python.found())
  error(advice)
endif

if not cc.has_header_symbol('sys/mount.h', 'mount_setattr')
  error('glovebox needs glibc 2.36 or later, as in Debian 12 and Ubuntu 24.04')
endif

facts = run_command(python, '-I', '-c', '''
import sys, sysconfig as c
assert sys.version_info >= (3, 11), "glovebox embeds Python 3.11 or later"
home = {"base": sys.base_prefix, "installed_base": sys.base_prefix}
print(sys._base_executable, sys.base_prefix, c.get_path("stdlib", vars=home), c.get_path("include", vars=home),
      *(c.get_config_var(name) for name in ("LIBDIR", "LDVERSION", "LIBPL")), sep="\n")
''', check: true).stdout().split('\n')
python_library = cc.find_library('python' + facts[5], dirs: facts[4], required: false)
if not python_library.found() or not import('fs').exists(facts[3] / 'Python.h')
  error(advice)
endif
libpython = declare_dependency(
  dependencies: python_library,
  compile_args: ['-isystem', facts[3]],
  link_args: facts[1] == '/usr' ? [] : ['-Wl,-rpath,' + facts[4]],
)
if get_option('static_python')
  # Debian optimises only this build by profile, and it is not position-independent.
  libpython = declare_dependency(
    compile_args: ['-isystem', facts[3]],
    link_args: ['-no-pie', '-Wl,--export-dynamic',
                '-Wl,--whole-archive,@0@/libpython@1@.a,--no-whole-archive'.format(facts[6], facts[5]),
                '-lexpat', '-lz', '-lm'],
  )
endif

config = configuration_data()
config.set_quoted('BUILD_VERSION', meson.project_version())
config.set_quoted('BUILD_PYTHON', facts[0])
config.set_quoted('BUILD_PYTHON_HOME', facts[1])
config.set_quoted('BUILD_PYTHON_STDLIB', facts[2])
config.set_quoted('BUILD_PYTHON_LIBDIR', facts[4])
# Never empty, which would show all of /usr/lib.
config.set_quoted('BUILD_MULTIARCH', host_machine.cpu_family() + '-linux-gnu')
configure_file(output: 'build_config.h', configuration: config)

includes = include_directories('.')
sanitizers = []
if get_option('broker_sanitizers')
  # Not the executor: ASan's shadow memory and its need for /proc don't survive confinement.
  sanitizers = ['-fsanitize=address,undefined', '-fno-sanitize-recover=all']
endif

# No system calls in these: the tests, the fuzzers and the proofs use the very same files.
core = declare_dependency(
  link_with: static_library(
    'core',
    'wire/base64.c', 'wire/buffer.c', 'wire/control.c', 'wire/fields.c', 'wire/frame.c',
    'wire/http.c', 'wire/inbox.c', 'wire/json.c', 'wire/outbox.c', 'wire/rpc.c', 'wire/text.c',
    'wire/utf8.c', 'wire/websocket.c',
    'run/calls.c', 'run/cap.c', 'run/connection.c', 'run/limits.c', 'run/monitor.c',
    'run/report.c', 'run/request.c', 'run/run.c',
    c_args: sanitizers,
    dependencies: [cjson, wslay, md],
  ),
  include_directories: includes,
  compile_args: sanitizers,
  link_args: sanitizers,
  dependencies: [cjson, wslay, md],
)

broker_objects = static_library(
  'broker',
  'broker/audit.c', 'broker/broker.c', 'broker/child.c', 'broker/host.c', 'broker/launch.c',
  'broker/listener.c', 'broker/log.c', 'broker/loop.c', 'broker/peer.c', 'broker/pool.c',
  'broker/privilege.c', 'broker/socket.c', 'broker/spawn.c', 'broker/stdio.c',
  'cli/client.c', 'cli/main.c', 'cli/options.c', 'cli/params.c', 'cli/save.c',
  custom_target(
    input: ['cli/embed.py', 'cli/help.txt', 'cli/doctor.py'],
    output: 'cli_text.h',
    command: [python, '-I', '@INPUT0@', '@OUTPUT@', '@INPUT1@', '@INPUT2@'],
  ),
  dependencies: core,
)

executor_objects = static_library(
  'executor',
  'confine/confine.c', 'confine/filter.c', 'confine/host.c', 'confine/landlock.c',
  'confine/mounts.c', 'confine/namespaces.c', 'confine/policy.c', 'confine/process.c',
  'confine/rlimits.c', 'confine/rootfs.c',
  'executor/main.c', 'executor/python.c', 'executor/show.c', 'executor/template.c',
  custom_target(
    input: 'executor/freeze.py',
    output: 'engine.c',
    depfile: 'engine.d',
    command: [python, '-I', '@INPUT@', meson.current_source_dir() / 'executor/engine', '@OUTPUT@',
              '@DEPFILE@'],
  ),
  dependencies: [seccomp, libpython.partial_dependency(compile_args: true)],
)
