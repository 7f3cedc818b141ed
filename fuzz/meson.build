# Replays corpus/ through each harness, with no fuzzing engine. fuzz/build.sh builds for the engines.
fuzz_support = static_library(
  'fuzz-support',
  'support/cjson.c', 'support/fuzz.c', 'support/heap.c', 'support/script.c',
  'model/handshake.c', 'model/message.c', 'model/request.c', 'model/value.c',
  dependencies: core,
  build_by_default: false,
)

fuzz_wraps = []
foreach name : ['malloc', 'calloc', 'realloc', 'free', 'cJSON_Parse']
  fuzz_wraps += '-Wl,--wrap=' + name
endforeach

simulated_kernel = ['kernel/files.c', 'kernel/processes.c', 'kernel/table.c']

# What each harness needs beside its own file. Of src/broker it gets what it calls and doesn't fake.
harnesses = {
  'cap': [], 'frame': [], 'json': [], 'rpc': [], 'websocket': [],
  'connection': ['connection/ending.c', 'connection/fakes.c', 'connection/messages.c',
                 'connection/referee.c', 'connection/stages.c', 'connection/world.c'],
  'broker': ['broker/calls.c', 'broker/children.c', 'broker/clients.c', 'broker/delivery.c',
             'broker/director.c', 'broker/inside.c', 'broker/letters.c', 'broker/records.c',
             'broker/supervision.c', simulated_kernel],
  'keeper': ['keeper/product.c'],
  'reader': ['reader/folder.c', 'reader/product.c'],
}
foreach name, sources : harnesses
  replay = executable('replay-' + name, name + '.c', 'replay.c', sources,
                      link_whole: fuzz_support,
                      link_with: broker_objects, link_args: fuzz_wraps, dependencies: core,
                      build_by_default: false)
  test('corpus-' + name, replay, args: meson.project_source_root() / 'corpus' / name,
       suite: 'corpus', timeout: 300)
endforeach

compare_kernels = executable('compare-kernels', 'compare_kernels.c', simulated_kernel,
                             '../src/broker/kernel.c', link_whole: fuzz_support,
                             link_args: fuzz_wraps, dependencies: [core, dependency('threads')],
                             build_by_default: false)
test('compare-kernels', compare_kernels, suite: 'kernel', timeout: 300)
