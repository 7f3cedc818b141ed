# Replays corpus/ through each harness, with no fuzzing engine. fuzz/build.sh builds for the engines.
fuzz_support = static_library(
  'fuzz-support',
  'replay.c', 'support/cjson.c', 'support/fuzz.c', 'support/heap.c', 'support/script.c',
  'model/handshake.c', 'model/message.c', 'model/request.c', 'model/value.c',
  dependencies: core,
  build_by_default: false,
)

fuzz_wraps = []
foreach name : ['malloc', 'calloc', 'realloc', 'free', 'cJSON_Parse']
  fuzz_wraps += '-Wl,--wrap=' + name
endforeach

# What each harness needs beside its own file, src/wire and src/run.
harnesses = {
  'cap': [], 'frame': [], 'json': [], 'rpc': [], 'websocket': [],
  'connection': ['connection/ending.c', 'connection/fakes.c', 'connection/messages.c',
                 'connection/referee.c', 'connection/stages.c', 'connection/world.c',
                 '../src/broker/job.c', '../src/broker/places.c'],
}
foreach name, sources : harnesses
  replay = executable('replay-' + name, name + '.c', sources, link_whole: fuzz_support,
                      link_args: fuzz_wraps, dependencies: core, build_by_default: false)
  test('corpus-' + name, replay, args: meson.project_source_root() / 'corpus' / name,
       suite: 'corpus', timeout: 300)
endforeach
