# Test-only: the release objects again, with layers that can be turned off. Never installed.
wraps = {
  'glovebox': ['fexecve', 'child_measure', 'child_signal', 'child_kill', 'limits_lower',
               'run_abort', 'privilege_drop'],
  'glovebox-executor': ['process_close_descriptors', 'process_leave_session',
                        'process_tie_to_broker', 'process_drop_capabilities', 'namespaces_map_ids',
                        'namespaces_name_host', 'rootfs_enter', 'rootfs_mount_scratch',
                        'landlock_apply', 'rlimits_apply', 'filter_load', 'unshare', 'syscall',
                        'mount', 'mount_setattr'],
}
executable('glovebox', 'broker.c', link_whole: broker_objects, dependencies: core,
           link_args: '-Wl,--wrap=' + ',--wrap='.join(wraps['glovebox']),
           build_by_default: false)
executable('glovebox-executor', 'executor.c', link_whole: executor_objects,
           include_directories: includes, dependencies: [seccomp, libpython],
           link_args: '-Wl,--wrap=' + ',--wrap='.join(wraps['glovebox-executor']),
           build_by_default: false)
shared_module('failing_malloc', 'failing_malloc.c', name_prefix: '', build_by_default: false)
