# src/run/connection.c: the orchestrator is not read while its answers wait for the program.
/^bool connection_wants_peer_input/,/^}/s/return /&(!connection->run ||\
outbox_pending(\&connection->run->to_executor).size <= 2 * message_bytes) \&\& /
