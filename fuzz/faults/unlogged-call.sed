# src/broker/job.c: a tool call leaves although its record could not be written.
/audit_request(/s/? NULL : &fault/? NULL : NULL/
