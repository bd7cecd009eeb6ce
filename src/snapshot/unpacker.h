#pragma once

#include "snapshot/workspace.h"

namespace berth::snapshot {

// Makes, at `draft`, what is to be renamed to the batch's folder. Nothing in a snapshot can lead it outside `draft`.
void build_workspace(const Workspace& workspace, Receiver& receiver, const os::Path& draft);

}  // namespace berth::snapshot
