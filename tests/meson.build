# The unit tests. Entered with -Dtests=true.
