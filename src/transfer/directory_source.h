#pragma once

#include "transfer/files.h"

namespace berth::transfer {

// The files, links and folders below a directory, which may not exist. It follows no link.
class DirectorySource : public Source {
public:
    explicit DirectorySource(os::Path top) : top_(std::move(top)) {}

    void each(const std::function<void(Item)>& visit) override { walk("", visit); }
    os::Fd open(const Item& item) override;

private:
    void walk(const std::string& folder, const std::function<void(Item)>& visit) const;

    os::Path top_;
};

}  // namespace berth::transfer
