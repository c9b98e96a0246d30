// Which layout a column holds.  These functions read only the catalogs: they lock no table, and
// evaluate nothing.
#pragma once

#include "server/layouts.h"

namespace snowflake {

struct ColumnLayout {
    bool has_default;  // of any kind: its own, its domain's, or an identity
    bool generates;    // the default calls a generator
    // Empty unless it stores the IDs as they are, and in one layout.
    std::optional<StatedLayout> layout;
};

// Reads the column's default, or else its domain's.
ColumnLayout column_layout(Oid relation, AttrNumber column);

struct SourceColumn {
    Oid table;
    AttrNumber column;
    ColumnLayout default_layout;
};

// Returns a list of SourceColumn: the columns whose defaults generate this column's values.  That
// is the column itself if it has a default.  Otherwise the search follows its foreign keys, its
// parent tables and, with include_children, its child tables.
List *find_source_columns(Oid table, AttrNumber column, bool include_children);

}  // namespace snowflake
