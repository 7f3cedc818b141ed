#include "layers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char layers_variable[1024];

__attribute__((constructor)) static void read_layers(void)
{
    const char *layers = getenv("GLOVEBOX_OFF");
    snprintf(layers_variable, sizeof layers_variable, "GLOVEBOX_OFF=%s", layers ? layers : "");
}

bool is_off(const char *layer)
{
    char wanted[32];
    snprintf(wanted, sizeof wanted, ",%s,", layer);
    return strstr(layers_variable, wanted) != NULL;
}
