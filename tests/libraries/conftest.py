from engine.conftest import brokers, start_box, start_session  # noqa: F401
