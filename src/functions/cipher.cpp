// snowflake_encrypt() and snowflake_decrypt().
//
// A token is one AES block: the ID, big-endian, then 8 zero bytes.  A block cipher on one block
// is a pseudo-random permutation, so a made-up token has the zeros with probability 2^-64.
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include "server/arguments.h"

namespace snowflake {
namespace {

// The key schedule, kept for as long as the query uses the same key.
struct Cipher {
    MemoryContextCallback cleanup;
    EVP_CIPHER_CTX *context;
    size_t key_size;  // 0 until the context is ready
    std::array<unsigned char, 32> key;
};

void free_cipher(void *argument) {
    auto *cipher = static_cast<Cipher *>(argument);
    EVP_CIPHER_CTX_free(cipher->context);
    OPENSSL_cleanse(cipher->key.data(), cipher->key.size());
}

void check_openssl(bool succeeded) {
    if (succeeded)
        return;
    const char *reason = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
            errmsg("could not run AES: %s", reason != nullptr ? reason : "unknown error"));
}

EVP_CIPHER_CTX *cipher_argument(FunctionCallInfo fcinfo, bool encrypt) {
    const std::string_view key = bytes_argument(fcinfo, 1);
    if (key.size() != 16 && key.size() != 32)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("the key must be 16 or 32 bytes long, not %zu", key.size()));

    FmgrInfo *call = fcinfo->flinfo;
    auto *cipher = static_cast<Cipher *>(call->fn_extra);
    if (cipher == nullptr) {
        cipher = static_cast<Cipher *>(MemoryContextAllocZero(call->fn_mcxt, sizeof(Cipher)));
        cipher->cleanup = {free_cipher, cipher, nullptr};
        MemoryContextRegisterResetCallback(call->fn_mcxt, &cipher->cleanup);
        cipher->context = EVP_CIPHER_CTX_new();
        check_openssl(cipher->context != nullptr);
        call->fn_extra = cipher;
    }

    if (cipher->key_size != key.size() ||
        CRYPTO_memcmp(cipher->key.data(), key.data(), key.size()) != 0) {
        // Naming the algorithm again would make OpenSSL look it up again.
        const EVP_CIPHER *algorithm = key.size() == 16 ? EVP_aes_128_ecb() : EVP_aes_256_ecb();
        if (std::exchange(cipher->key_size, 0) == key.size())
            algorithm = nullptr;
        memcpy(cipher->key.data(), key.data(), key.size());
        check_openssl(EVP_CipherInit_ex(cipher->context, algorithm, nullptr, cipher->key.data(),
                                        nullptr, encrypt ? 1 : 0) == 1 &&
                      EVP_CIPHER_CTX_set_padding(cipher->context, 0) == 1);
        cipher->key_size = key.size();
    }
    return cipher->context;
}

void transform(EVP_CIPHER_CTX *context, Block &block) {
    int size = sizeof(block);
    check_openssl(EVP_CipherUpdate(context, block.data(), &size, block.data(), size) == 1 &&
                  size == sizeof(block));
}

}  // namespace

SQL_FUNCTION(snowflake_encrypt) {
    const uint64_t words[] = {pg_hton64(id_argument(fcinfo, 0)), 0};
    Block block;
    memcpy(block.data(), words, sizeof(block));
    transform(cipher_argument(fcinfo, true), block);

    text *result = new_text(token_width);
    encode_token(block, VARDATA(result));
    PG_RETURN_TEXT_P(result);
}

SQL_FUNCTION(snowflake_decrypt) {
    EVP_CIPHER_CTX *context = cipher_argument(fcinfo, false);
    std::optional<Block> block = decode_token(bytes_argument(fcinfo, 0));
    if (!block)
        PG_RETURN_NULL();
    transform(context, *block);

    uint64_t words[2];
    memcpy(words, block->data(), sizeof(words));
    const uint64_t id = pg_ntoh64(words[0]);
    if (words[1] != 0 || id > max_id)
        PG_RETURN_NULL();
    PG_RETURN_INT64(id);
}

}  // namespace snowflake
