# src/broker/pool.c: an executor that becomes ready ends the back-off, even if it then dies.
s/pool->strikes = 0;/pool->strikes = pool->setbacks = 0;/
