// Comparing stored expressions.
#pragma once

#include "server/pg.h"

namespace snowflake {

inline uint32 text_hash(const char *string) {
    return hash_bytes(reinterpret_cast<const unsigned char *>(string),
                      static_cast<int>(strlen(string)));
}

// Wider columns change an expression's casts, and which of the functions or operators of one name
// it calls.  So this covers only its constants and those names.
uint32 expression_hash(Node *tree);

}  // namespace snowflake
