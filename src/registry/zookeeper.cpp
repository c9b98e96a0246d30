// ZooKeeper, through its single-threaded C client.  That has only asynchronous calls, so each
// operation queues its requests and then drives the socket until all are answered.
#include <sys/socket.h>
#include <zookeeper/zookeeper.h>

#include <deque>
#include <stdexcept>
#include <system_error>
#include <vector>

#include "registry/deadline.h"
#include "registry/record.h"
#include "registry/store.h"
#include "server/pg.h"

namespace snowflake {
namespace {

struct Reply {
    bool done = false;
    int code = ZOK;
    Stored stored{};
    std::vector<std::string> children;
};

// No exception may cross the client's C frames.
template <typename Function>
void complete(const void *context, int code, Function fill) noexcept {
    Reply &reply = *static_cast<Reply *>(const_cast<void *>(context));
    reply.done = true;
    reply.code = code;
    try {
        if (code == ZOK)
            fill(reply);
    } catch (const std::exception &) {
        reply.code = ZSYSTEMERROR;
    }
}

template <typename... Ignored>
void on_done(int code, Ignored... /*result*/, const void *context) {
    complete(context, code, [](Reply &) {});
}

void on_children(int code, const String_vector *names, const void *context) {
    complete(context, code, [&](Reply &reply) {
        std::copy_if(names->data, names->data + names->count, std::back_inserter(reply.children),
                     [](const char *name) { return name != nullptr && node_named(name); });
    });
}

void on_data(int code, const char *value, int size, const Stat *stat, const void *context) {
    complete(context, code, [&](Reply &reply) {
        const bool usable = size > 0 && static_cast<size_t>(size) <= longest_record;
        reply.stored = {usable ? std::string(value, size) : "", stat->version};
    });
}

void check(int code) {
    if (code == ZNOAUTH)
        throw std::runtime_error(
            "not authenticated: ZooKeeper's ACL gives this login no permission on the prefix");
    if (code != ZOK)
        throw std::runtime_error(zerror(code));
}

class ZooKeeper final : public Store {
public:
    explicit ZooKeeper(const Destination &to)
        : prefix_(to.address.prefix),
          acl_(to.login.user.empty() ? &ZOO_OPEN_ACL_UNSAFE : &ZOO_CREATOR_ALL_ACL) {
        // Longer than the pause between two rounds, in which nobody answers pings.
        constexpr Millis session_timeout = 30s;

        // The client splits at the last colon, and does not know brackets.
        const std::string server = to.number + ':' + std::to_string(to.endpoint.port);
        handle_.reset(zookeeper_init2(server.c_str(), nullptr, session_timeout.count(), nullptr,
                                      nullptr, 0, [](const char * /*log_line*/) {}));
        if (!handle_)
            throw std::system_error(errno, std::generic_category(), "could not start the client");
        check(zoo_set_servers_resolution_delay(handle_.get(), -1));  // or it asks at each reply
        if (!to.login.user.empty()) {
            const std::string secret = to.login.user + ':' + to.login.password;
            check(zoo_add_auth(handle_.get(), "digest", secret.data(),
                               static_cast<int>(secret.size()), nullptr, nullptr));
        }
    }

    // Closing waits over a second for the server's answer, so it is given none to wait for.
    ~ZooKeeper() override {
        if (socket_ >= 0)
            shutdown(socket_, SHUT_RD);
    }

    std::map<std::string, Stored> list() override {
        replies_.clear();
        check(zoo_aget_children(handle_.get(), prefix_.c_str(), 0, on_children, expect()));
        if (await() == ZNONODE) {
            create_prefix();
            return {};
        }
        check(replies_[0].code);

        const std::vector<std::string> &names = replies_[0].children;
        for (const std::string &name : names)
            check(zoo_aget(handle_.get(), path(name).c_str(), 0, on_data, expect()));
        await();
        std::map<std::string, Stored> found;
        for (size_t i = 0; i < names.size(); i++) {
            const Reply &reply = replies_[i + 1];
            if (reply.code == ZNONODE)  // deleted since it was listed
                continue;
            if (reply.code != ZNOAUTH)
                check(reply.code);
            found[names[i]] = reply.stored;
        }
        return found;
    }

    bool compare_and_set(const std::string &name, const Stored *old,
                         const std::string &value) override {
        const int code = old == nullptr ? create(path(name), value) : set(path(name), *old, value);
        if (code != ZNODEEXISTS && code != ZBADVERSION)
            check(code);
        return code == ZOK;
    }

private:
    std::string path(const std::string &name) const { return prefix_ + '/' + name; }
    Reply *expect() { return &replies_.emplace_back(); }

    int create(const std::string &path, const std::string &value) {
        check(zoo_acreate(handle_.get(), path.c_str(), value.data(), static_cast<int>(value.size()),
                          acl_, 0, on_done<const char *>, expect()));
        return await();
    }

    // A parent that exists may refuse us too, so a refusal counts only if the prefix is not made.
    void create_prefix() {
        int code = ZOK;
        bool refused = false;
        for (size_t end = 0; end != std::string::npos;) {
            end = prefix_.find('/', end + 1);
            code = create(prefix_.substr(0, end), "");
            refused = refused || code == ZNOAUTH;
        }
        if (code != ZOK && code != ZNODEEXISTS)
            check(refused ? ZNOAUTH : code);
    }

    int set(const std::string &path, const Stored &old, const std::string &value) {
        check(zoo_aset(handle_.get(), path.c_str(), value.data(), static_cast<int>(value.size()),
                       static_cast<int>(old.version), on_done<const Stat *>, expect()));
        return await();
    }

    // Replies come in the order of the requests.  Returns the last one's code.
    int await() {
        for (const Deadline deadline; !replies_.back().done;) {
            const Millis slice = deadline.next_slice("the request timed out");
            socket_ = -1;  // the client closes it on any error
            int socket = -1;
            int interest = 0;
            timeval unused{};
            check(zookeeper_interest(handle_.get(), &socket, &interest, &unused));
            if (socket < 0)
                check(ZCONNECTIONLOSS);

            const int wanted = (interest & ZOOKEEPER_WRITE) != 0 ? WL_SOCKET_WRITEABLE : 0;
            const int ready = WaitLatchOrSocket(
                nullptr, wanted | WL_SOCKET_READABLE | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, socket,
                slice.count(), PG_WAIT_EXTENSION);
            const int code = zookeeper_process(
                handle_.get(), ((ready & WL_SOCKET_READABLE) != 0 ? ZOOKEEPER_READ : 0) |
                                   ((ready & WL_SOCKET_WRITEABLE) != 0 ? ZOOKEEPER_WRITE : 0));
            if (code != ZNOTHING)
                check(code);
            socket_ = socket;
        }
        return replies_.back().code;
    }

    std::string prefix_;
    const ACL_vector *acl_;
    int socket_ = -1;            // the client's, while it is open
    std::deque<Reply> replies_;  // outlives the handle, whose closing completes what is pending
    std::unique_ptr<zhandle_t, int (*)(zhandle_t *)> handle_{nullptr, zookeeper_close};
};

}  // namespace

std::unique_ptr<Store> open_zookeeper(const Destination &destination) {
    return std::make_unique<ZooKeeper>(destination);
}

}  // namespace snowflake
