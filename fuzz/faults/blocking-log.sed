# src/broker/log.c: a line for stderr is written with a call that waits if nobody reads.
s/kernel_log(/(void)!kernel_write(2, /
