# Entered with -Dtests=true. Other suites build this way too, and need no cmocka.
cmocka = dependency('cmocka', required: false, disabler: true)

unit_tests = executable(
  'unit-tests',
  'unit/main.c', 'unit/support.c', 'unit/rig.c',
  'unit/test_frame.c', 'unit/test_json.c', 'unit/test_text.c', 'unit/test_rpc.c',
  'unit/test_http.c', 'unit/test_websocket.c',
  'unit/test_cap.c', 'unit/test_requests.c', 'unit/test_calls.c', 'unit/test_endings.c',
  objects: broker_objects.extract_objects('broker/job.c', 'broker/places.c', 'broker/transport.c'),
  c_args: '-DJSON_TEST_SUITE="@0@"'.format(meson.project_source_root() / '../shared/json-test-suite'),
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc',
  dependencies: [core, cmocka],
)
test('unit', unit_tests, timeout: 300)
