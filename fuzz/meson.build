# Replays corpus/ through each harness, with no fuzzing engine. fuzz/build.sh builds for the engines.
fuzz_support = static_library(
  'fuzz-support',
  'replay.c', 'support/cjson.c', 'support/fuzz.c', 'support/heap.c', 'support/world.c',
  'support/wslay.c', 'model/ending.c', 'model/handshake.c', 'model/message.c', 'model/referee.c',
  'model/request.c', 'model/value.c',
  dependencies: core,
  build_by_default: false,
)

fuzz_wraps = []
foreach name : ['malloc', 'calloc', 'realloc', 'free', 'cJSON_Parse', 'cJSON_PrintUnformatted']
  fuzz_wraps += '-Wl,--wrap=' + name
endforeach

foreach name : ['cap', 'connection', 'frame', 'json', 'rpc', 'websocket']
  replay = executable('replay-' + name, name + '.c', link_whole: fuzz_support,
                      link_args: fuzz_wraps, dependencies: core, build_by_default: false)
  test('corpus-' + name, replay, args: meson.project_source_root() / 'corpus' / name,
       suite: 'corpus', timeout: 300)
endforeach
