// etcd's v3 API, through its JSON gateway.
#include <curl/curl.h>

#include "registry/deadline.h"
#include "registry/etcd_reply.h"
#include "registry/state.h"
#include "registry/store.h"

namespace snowflake {
namespace {

std::string to_base64(const std::string &bytes) {
    const int size = static_cast<int>(bytes.size());
    std::string text(pg_b64_enc_len(size), '\0');
    text.resize(pg_b64_encode(reinterpret_cast<const Base64Byte *>(bytes.data()), size, text.data(),
                              static_cast<int>(text.size())));
    return text;
}

std::string from_base64(const std::string &text) {
    const int size = static_cast<int>(text.size());
    std::string bytes(pg_b64_dec_len(size), '\0');
    const int decoded =
        pg_b64_decode(text.data(), size, reinterpret_cast<Base64Byte *>(bytes.data()),
                      static_cast<int>(bytes.size()));
    if (decoded < 0)
        throw std::runtime_error("the reply holds invalid base64");
    bytes.resize(decoded);
    return bytes;
}

// Taking less than was offered makes libcurl fail the request.
size_t receive(char *data, size_t /*one*/, size_t size, void *reply) noexcept try {
    const size_t received = static_cast<std::string *>(reply)->append(data, size).size();
    return received > longest_reply_megabytes << 20 ? 0 : size;
} catch (const std::exception &) {
    return 0;
}

using CurlList = std::unique_ptr<curl_slist, void (*)(curl_slist *)>;

CurlList list_of(const std::string &item) {
    CurlList list{curl_slist_append(nullptr, item.c_str()), curl_slist_free_all};
    if (!list)
        throw std::bad_alloc();
    return list;
}

void check(CURLMcode code) {
    if (code != CURLM_OK)
        throw std::runtime_error(curl_multi_strerror(code));
}

class Etcd final : public Store {
public:
    explicit Etcd(const Destination &to)
        : over_tls_(to.address.scheme == Scheme::etcds),
          url_((over_tls_ ? "https://" : "http://") + to.endpoint.text()),
          prefix_(to.address.prefix),
          route_(list_of("::" + Endpoint{to.number, to.endpoint.port}.text())) {
        const Settings &settings = registry_settings();
        set(CURLOPT_NOSIGNAL, 1L);
        set(CURLOPT_PROXY, "");
        set(CURLOPT_CONNECT_TO, route_.get());  // the certificate is still checked against the name
        set(CURLOPT_ERRORBUFFER, error_);
        set(CURLOPT_WRITEFUNCTION, receive);
        if (*settings.registry_ca_file != '\0') {
            set(CURLOPT_CAINFO, settings.registry_ca_file);
            // A directory that can hold nothing, or the system's authorities would count too.  To
            // some versions of libcurl, NULL means the built-in directory.
            set(CURLOPT_CAPATH, "/dev/null");
        }
        if (*settings.registry_cert_file != '\0')
            set(CURLOPT_SSLCERT, settings.registry_cert_file);
        if (*settings.registry_key_file != '\0')
            set(CURLOPT_SSLKEY, settings.registry_key_file);
        set(CURLOPT_KEYPASSWD, "");  // never ask at the terminal
        if (!to.login.user.empty())
            log_in(to.login);
    }

    std::map<std::string, Stored> list() override {
        // '0' is the character after '/'.
        const Json reply = post("kv/range", {{"key", to_base64(prefix_ + '/')},
                                             {"range_end", to_base64(prefix_ + '0')}});
        std::map<std::string, Stored> found;
        for (const KeyValue &pair : read_range(reply))
            found[from_base64(pair.key).substr(prefix_.size() + 1)] = {from_base64(pair.value),
                                                                       pair.revision};
        return found;
    }

    bool compare_and_set(const std::string &name, const Stored *old,
                         const std::string &value) override {
        const std::string key = to_base64(prefix_ + '/' + name);
        Json conditions = Json::array();
        conditions.push_back({{"key", key},
                              {"target", "MOD"},
                              {"mod_revision", std::to_string(old != nullptr ? old->version : 0)}});
        if (old != nullptr)  // a restored store counts its revisions again
            conditions.push_back(
                {{"key", key}, {"target", "VALUE"}, {"value", to_base64(old->value)}});
        const Json put = {{"request_put", {{"key", key}, {"value", to_base64(value)}}}};
        return post("kv/txn", {{"compare", conditions}, {"success", Json::array({put})}})
            .value("succeeded", false);
    }

private:
    template <typename Value>
    void set(CURLoption option, Value value) {
        if (const CURLcode code = curl_easy_setopt(curl_.get(), option, value))
            throw std::runtime_error(curl_easy_strerror(code));
    }

    // A fleet is given its user before etcd begins to ask for one.
    void log_in(const Login &login) try {
        const Json reply =
            post("auth/authenticate", {{"name", login.user}, {"password", login.password}});
        headers_ = list_of("Authorization: " + reply.at("token").get<std::string>());
        set(CURLOPT_HTTPHEADER, headers_.get());
    } catch (const EtcdRefusal &refusal) {
        if (std::string_view(refusal.what()) != "etcdserver: authentication is not enabled")
            throw;
    }

    Json post(const char *method, const Json &request) {
        // Without the handler, text that is not UTF-8 would be quoted in an exception.
        const std::string body = request.dump(-1, ' ', false, Json::error_handler_t::replace);
        std::string text;
        set(CURLOPT_URL, (url_ + "/v3/" + method).c_str());
        set(CURLOPT_POSTFIELDS, body.c_str());
        set(CURLOPT_WRITEDATA, &text);
        const CURLcode code = perform();
        if (code == CURLE_WRITE_ERROR)
            throw std::runtime_error("the reply is longer than " +
                                     std::to_string(longest_reply_megabytes) + " MB");
        if (code != CURLE_OK)
            throw std::runtime_error(error_[0] != '\0' ? error_ : curl_easy_strerror(code));

        long status = 0;
        curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
        return read_reply(status, text, over_tls_);
    }

    // Does what curl_easy_perform() does, but returns to us between its waits.
    CURLcode perform() {
        check(curl_multi_add_handle(transfers_.get(), curl_.get()));
        const auto remove = [&](CURL *curl) { curl_multi_remove_handle(transfers_.get(), curl); };
        const std::unique_ptr<CURL, decltype(remove)> added{curl_.get(), remove};

        for (const Deadline deadline;;) {
            const Millis slice = deadline.next_slice("the request timed out");
            int count = 0;
            check(curl_multi_perform(transfers_.get(), &count));
            if (const CURLMsg *done = curl_multi_info_read(transfers_.get(), &count))
                return done->data.result;
            check(curl_multi_poll(transfers_.get(), nullptr, 0, static_cast<int>(slice.count()),
                                  nullptr));
        }
    }

    bool over_tls_;
    std::string url_;
    std::string prefix_;
    char error_[CURL_ERROR_SIZE] = "";
    CurlList route_;
    CurlList headers_{nullptr, curl_slist_free_all};
    std::unique_ptr<CURL, void (*)(CURL *)> curl_{curl_easy_init(), curl_easy_cleanup};
    std::unique_ptr<CURLM, CURLMcode (*)(CURLM *)> transfers_{curl_multi_init(),
                                                              curl_multi_cleanup};
};

}  // namespace

std::unique_ptr<Store> open_etcd(const Destination &destination) {
    return std::make_unique<Etcd>(destination);
}

}  // namespace snowflake
