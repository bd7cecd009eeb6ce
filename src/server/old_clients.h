// A client of release 1.0.0 fails on any code that it does not know, so it is not shown those that came later.
#pragma once

#include "net/http.h"

namespace berth::server {

// That client is known by its bare request: later ones, like every HTTP library, say who they are or what they accept.
bool is_from_first_release(const net::HttpRequest& request);

// The same answer, with null for each `reason` and `end_reason` that came later. The sentences beside them stay.
net::HttpResponse without_later_codes(net::HttpResponse response);

}  // namespace berth::server
