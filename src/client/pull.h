#pragma once

#include "api/streams.h"
#include "client/client.h"
#include "transfer/files.h"

namespace berth {

// Gives `sink` the files of a job's attempt, from 1. After an interruption it hears of earlier items again.
void fetch_files(Client& client, JobId job, size_t attempt, size_t rank, api::FileSet set, transfer::Sink& sink);

// How many files the jobs of its submission have created or changed in the workspace of its last attempt.
int64_t count_changes(Client& client, const api::JobView& job);

}  // namespace berth
