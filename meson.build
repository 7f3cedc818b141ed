project(
  'glovebox', 'c',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
if host_machine.system() != 'linux' or host_machine.cpu_family() not in ['x86_64', 'aarch64']
  error('glovebox needs Linux on x86-64 or aarch64')
endif

# tests/e2e/test_hardening.py checks these on the binaries.
hardening = ['-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection=full',
             '-mbranch-protection=standard']
if get_option('optimization') != '0' and not get_option('broker_sanitizers')
  hardening += ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3']
endif
warnings = ['-Wconversion', '-Wshadow', '-Wformat=2', '-Wvla', '-Wstrict-prototypes',
            '-Werror=unused-result', '-Werror=implicit-function-declaration']
add_project_arguments('-D_GNU_SOURCE', cc.get_supported_arguments(hardening + warnings),
                      language: 'c')
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

subdir('src')
executable('glovebox', link_whole: broker_objects, dependencies: core, install: true)
executable('glovebox-executor', link_whole: executor_objects, dependencies: [seccomp, libpython],
           pie: not get_option('static_python'), install: true)

if get_option('client')
  subdir('client')
else
  install_man('docs/glovebox.1')
endif
if get_option('tests')
  subdir('tests')
  subdir('adversarial/weakened')
  subdir('fuzz')
endif
