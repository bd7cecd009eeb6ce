#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <random>

namespace berth::sched {

// An ordered set in which each subtree has a summary of its entries, so that a search can pass over it whole.
// Copies share their nodes until one of them changes, so a copy costs nothing. It is a treap: a search tree that stays
// shallow because each node has a random weight, and none is heavier than its parent.
//
// A Summary is made from one entry, and `a.followed_by(b)` is that of two neighbouring stretches.
template <class Entry, class Summary>
class SummaryTree {
public:
    struct Branch;
    using Link = std::shared_ptr<Branch>;

    struct Branch {
        Entry entry;
        uint64_t weight = 0;
        Link left;
        Link right;
        mutable std::optional<Summary> known_summary;

        const Summary& summary() const {
            if (known_summary) return *known_summary;
            Summary all = left ? left->summary().followed_by(Summary(entry)) : Summary(entry);
            return known_summary.emplace(right ? all.followed_by(right->summary()) : all);
        }
    };

    std::shared_ptr<const Branch> root() const { return root_; }

    void insert(Entry entry) { insert(root_, std::make_shared<Branch>(Branch{std::move(entry), weights_()})); }

    // The entry must be there.
    void erase(const Entry& entry) {
        Link* link = &root_;
        while (entry < (*link)->entry || (*link)->entry < entry) {
            Branch& branch = own(*link);
            link = entry < branch.entry ? &branch.left : &branch.right;
        }
        Branch& gone = own(*link);
        *link = joined(std::move(gone.left), std::move(gone.right));
    }

    // The first entry of which `is_before` is false, or null.
    template <class Predicate>
    const Entry* first_not(const Predicate& is_before) const {
        const Entry* found = nullptr;
        for (const Branch* branch = root_.get(); branch != nullptr;) {
            const bool goes_right = is_before(branch->entry);
            if (!goes_right) found = &branch->entry;
            branch = goes_right ? branch->right.get() : branch->left.get();
        }
        return found;
    }

    void each(const std::function<void(const Entry&)>& visit) const { each(root_, visit); }

private:
    // Makes the branch this tree's alone, so that it can be changed.
    static Branch& own(Link& link) {
        if (link.use_count() > 1) link = std::make_shared<Branch>(*link);
        link->known_summary.reset();
        return *link;
    }

    static void insert(Link& link, Link added) {
        if (link && link->weight >= added->weight) {
            Branch& branch = own(link);
            Link& side = added->entry < branch.entry ? branch.left : branch.right;
            return insert(side, std::move(added));
        }
        split(std::move(link), added->entry, added->left, added->right);
        link = std::move(added);
    }

    static void split(Link link, const Entry& at, Link& before, Link& after) {
        if (!link) return;
        Branch& branch = own(link);
        if (branch.entry < at) {
            split(std::exchange(branch.right, nullptr), at, branch.right, after);
            before = std::move(link);
        } else {
            split(std::exchange(branch.left, nullptr), at, before, branch.left);
            after = std::move(link);
        }
    }

    static Link joined(Link before, Link after) {
        if (!before || !after) return before ? before : after;
        if (before->weight >= after->weight) {
            Branch& top = own(before);
            top.right = joined(std::move(top.right), std::move(after));
            return before;
        }
        Branch& top = own(after);
        top.left = joined(std::move(before), std::move(top.left));
        return after;
    }

    static void each(const Link& link, const std::function<void(const Entry&)>& visit) {
        if (!link) return;
        each(link->left, visit);
        visit(link->entry);
        each(link->right, visit);
    }

    Link root_;
    std::minstd_rand weights_;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same on each run, so that a run repeats
};

}  // namespace berth::sched
