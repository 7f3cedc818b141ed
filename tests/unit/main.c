#include "support.h"

int main(void)
{
    int failed = test_frame() + test_json() + test_text() + test_rpc() + test_http() +
                 test_websocket() + test_cap() + test_requests() + test_calls() + test_endings();
    return failed > 0;
}
