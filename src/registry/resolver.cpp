#include "registry/resolver.h"

#include <netdb.h>
#include <pthread.h>

#include <csignal>
#include <stdexcept>
#include <thread>

#include "registry/deadline.h"

namespace snowflake {
namespace {

using Addresses = std::vector<std::string>;

Addresses look_up(const std::string &host) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo *first = nullptr;
    if (const int code = getaddrinfo(host.c_str(), nullptr, &hints, &first))
        throw std::runtime_error(std::string("could not resolve the name: ") + gai_strerror(code));
    const std::unique_ptr<addrinfo, void (*)(addrinfo *)> owner{first, freeaddrinfo};

    Addresses addresses;
    for (const addrinfo *entry = first; entry != nullptr; entry = entry->ai_next) {
        char text[NI_MAXHOST];
        if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text, sizeof(text), nullptr, 0,
                        NI_NUMERICHOST) == 0)
            addresses.emplace_back(text);
    }
    return addresses;
}

// A thread starts with its creator's mask, and PostgreSQL's handlers must not run in it.
class SignalsBlocked {
public:
    SignalsBlocked() {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &previous_);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

private:
    sigset_t previous_{};
};

std::future<Addresses> start_lookup(const std::string &host) {
    std::packaged_task<Addresses(const std::string &)> task(look_up);
    std::future<Addresses> result = task.get_future();
    const SignalsBlocked blocked;
    std::thread(std::move(task), host).detach();
    return result;
}

}  // namespace

Addresses Resolver::addresses() {
    const auto ready = [&](Millis wait) {
        return lookup_.wait_for(wait) == std::future_status::ready;
    };
    if (!known_.empty() && lookup_.valid() && ready(0ms)) {
        try {
            known_ = lookup_.get();
        } catch (const std::runtime_error &) {
            // While the name server is down, the old addresses are the best that there are.
        }
    }
    if (!lookup_.valid())
        lookup_ = start_lookup(host_);
    if (known_.empty()) {
        const Deadline deadline;
        while (!ready(deadline.next_slice("the lookup of its name timed out"))) {
        }
        known_ = lookup_.get();
    }
    return known_;
}

}  // namespace snowflake
