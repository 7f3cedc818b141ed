# Pure Python, so that the wheel suits any Python that runs pip.
client_python = import('python').find_installation(pure: true)

install_subdir(
  'glovebox',
  install_dir: client_python.get_install_dir(),
  exclude_directories: ['__pycache__', 'integrations/__pycache__', 'mcp/__pycache__'],
)
