// Every field of every row counts unless a rule here says otherwise, so whatever a later PostgreSQL
// adds to the catalogs is compared too.
#include "convert/catalog_state.h"

#include "convert/expressions.h"

namespace snowflake {
namespace {

using Words = std::initializer_list<std::string_view>;

// Fields that tell how the rows are stored, that are hints, or that follow from the columns' types.
// An object's name is in its label instead, as PostgreSQL makes up some of them.
const Words unimportant = {"relfilenode",   "relpages",       "reltuples",      "relallvisible",
                           "relallfrozen",  "relfrozenxid",   "relminmxid",     "relhasindex",
                           "relhasrules",   "relhastriggers", "relhassubclass", "atthasdef",
                           "atthasmissing", "attmissingval",  "indcheckxmin",   "conindid",
                           "tgconstrindid", "conpfeqop",      "conppeqop",      "conffeqop",
                           "conexclop",     "typname",        "conname",        "tgname"};
const Words of_the_type = {"atttypid", "attlen", "attbyval", "attalign", "attndims", "atttypmod"};

bool is_among(std::string_view word, const Words &words) {
    return std::find(words.begin(), words.end(), word) != words.end();
}

struct Row {
    const char *label;
    Oid catalog;
    int count;
    uint32 *fields;  // a hash of each
};

struct Used {
    ObjectAddress address;
    const char *name;
};

struct Catalog {
    Relation table;
    Oid key_index;
    Bitmapset *skipped;  // the unimportant fields
};

// The order of the grants means nothing.
uint32 acl_hash(const Acl *acl) {
    uint32 hash = 0;
    for (int i = 0; i < ACL_NUM(acl); i++)
        hash +=
            hash_bytes(reinterpret_cast<const unsigned char *>(ACL_DAT(acl) + i), sizeof(AclItem));
    return hash;
}

// An option that starts with pg_ is the server's own record, such as a column's version.
uint32 options_hash(Datum array) {
    Datum *options = nullptr;
    int count = 0;
    deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &options,
                      nullptr, &count);
    uint32 hash = 0;
    for (int i = 0; i < count; i++)
        if (const char *option = TextDatumGetCString(options[i]); strncmp(option, "pg_", 3) != 0)
            hash += text_hash(option);
    return hash;
}

class Reader {
public:
    explicit Reader(const Planned &planned) : planned_(planned) {
        HASHCTL control{};
        control.keysize = sizeof(Key);
        control.entrysize = sizeof(Entry);
        control.hcxt = CurrentMemoryContext;
        objects_ =
            hash_create("snowflake objects", 256, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    }

    CatalogState read(List *roots) {
        for (const ObjectAddress *root : each<ObjectAddress>(roots))
            add(root->classId, root->objectId);
        for (int i = 0; i < list_length(found_); i++)  // it grows
            add_parts(*static_cast<Entry *>(list_nth(found_, i)));
        for (const Entry *object : each<Entry>(found_))
            read_rows(*object);
        for (const Catalog *open : each<Catalog>(catalogs_))
            table_close(open->table, AccessShareLock);
        list_sort(rows_, [](const ListCell *a, const ListCell *b) {
            return strcmp(static_cast<Row *>(lfirst(a))->label,
                          static_cast<Row *>(lfirst(b))->label);
        });
        return {rows_, used_};
    }

private:
    struct Key {
        Oid oid;
        Oid catalog;
    };
    struct Entry : Key {
        HeapTuple tuple;
        const char *name;
    };

    const Catalog &catalog(Oid oid) {
        for (const Catalog *open : each<Catalog>(catalogs_))
            if (open->table->rd_id == oid)
                return *open;
        Relation table = table_open(oid, AccessShareLock);
        Catalog *open = allocated(Catalog{table, primary_key_index(table), nullptr});
        for (int i = 0; i < table->rd_att->natts; i++)
            if (is_among(NameStr(TupleDescAttr(table->rd_att, i)->attname), unimportant))
                open->skipped = bms_add_member(open->skipped, i);
        catalogs_ = lappend(catalogs_, open);
        return *open;
    }

    each<HeapTupleData> rows_with(Oid catalog_oid, OidFields fields, Oid index = InvalidOid) {
        const Catalog &open = catalog(catalog_oid);
        return catalog_rows(open.table, OidIsValid(index) ? index : open.key_index, fields);
    }

    const char *name_of(Oid catalog_oid, Oid oid, HeapTuple tuple) {
        if (catalog_oid == TriggerRelationId && form<FormData_pg_trigger>(tuple).tgisinternal) {
            const auto &trigger = form<FormData_pg_trigger>(tuple);
            if (HeapTuple key = SearchSysCacheCopy1(CONSTROID, trigger.tgconstraint))
                return psprintf("trigger %s of %s", get_func_name(trigger.tgfoid),
                                name_of(ConstraintRelationId, trigger.tgconstraint, key));
        }
        if (catalog_oid == ConstraintRelationId) {
            // A foreign key has a numbered part for each partition that it refers to.
            const auto &part = form<FormData_pg_constraint>(tuple);
            if (HeapTuple key = SearchSysCacheCopy1(CONSTROID, part.conparentid);
                key != nullptr && form<FormData_pg_constraint>(key).conrelid == part.conrelid)
                return psprintf("%s for %s", name_of(catalog_oid, part.conparentid, key),
                                getObjectDescriptionOids(RelationRelationId, part.confrelid));
        }
        return getObjectDescriptionOids(catalog_oid, oid);
    }

    const Entry *find(const Key &key) const {
        return static_cast<Entry *>(hash_search(objects_, &key, HASH_FIND, nullptr));
    }

    void add(Oid catalog_oid, Oid oid) {
        const Key key{oid, catalog_oid};
        if (find(key) != nullptr)
            return;
        for (HeapTuple tuple : rows_with(catalog_oid, {{1, oid}})) {
            auto *entry = static_cast<Entry *>(hash_search(objects_, &key, HASH_ENTER, nullptr));
            *entry = {key, tuple, name_of(catalog_oid, oid, tuple)};
            found_ = lappend(found_, entry);
        }
    }

    // The parts are the foreign keys to it, and all that would be dropped with it other than tables
    // and sequences.
    void add_parts(const Entry &object) {
        for (HeapTuple row : rows_with(DependRelationId,
                                       {{Anum_pg_depend_refclassid, object.catalog},
                                        {Anum_pg_depend_refobjid, object.oid}},
                                       DependReferenceIndexId)) {
            const auto &part = form<FormData_pg_depend>(row);
            if (part.deptype == DEPENDENCY_NORMAL && part.classid != ConstraintRelationId)
                continue;
            if (part.classid == AttrDefaultRelationId &&
                OidIsValid(planned_.keys.of(object.oid, part.refobjsubid)))
                continue;
            if (const char kind = part.classid == RelationRelationId ? get_rel_relkind(part.objid)
                                                                     : RELKIND_INDEX;
                kind == RELKIND_INDEX || kind == RELKIND_PARTITIONED_INDEX)
                add(part.classid, part.objid);
        }
    }

    static const char *column_or_whole(const Entry &object, int column) {
        return column == 0 ? object.name : psprintf("column %d of %s", column, object.name);
    }

    void read_dependency(const Entry &object, HeapTuple row) {
        const auto &on = form<FormData_pg_depend>(row);
        if (find({on.refobjid, on.refclassid}) != nullptr)
            return;
        const ObjectAddress address{on.refclassid, on.refobjid, 0};
        const char *name = getObjectDescription(&address, true);
        if (name != nullptr && on.refclassid == ExtensionRelationId)
            keep(psprintf("the tie of %s to %s", object.name, name), DependRelationId, row);
        else if (name != nullptr)
            used_ = lappend(used_, allocated(Used{address, name}));
    }

    void read_rows(const Entry &object) {
        const Oid oid = object.oid;
        keep(object.name, object.catalog, object.tuple);
        for (const Oid remarks : {DescriptionRelationId, SecLabelRelationId})
            for (HeapTuple row : rows_with(remarks, {{1, oid}, {2, object.catalog}}))
                keep(psprintf("the %s on %s", remarks == SecLabelRelationId ? "label" : "comment",
                              column_or_whole(object, form<FormData_pg_description>(row).objsubid)),
                     remarks, row);
        for (HeapTuple row :
             rows_with(DependRelationId,
                       {{Anum_pg_depend_classid, object.catalog}, {Anum_pg_depend_objid, oid}},
                       DependDependerIndexId))
            read_dependency(object, row);
        if (object.catalog != RelationRelationId)
            return;

        for (HeapTuple row : rows_with(AttributeRelationId, {{1, oid}}))
            if (const int column = form<FormData_pg_attribute>(row).attnum; column > 0)
                keep(column_or_whole(object, column), AttributeRelationId, row);
        for (HeapTuple row : rows_with(IndexRelationId, {{1, oid}}))
            keep(psprintf("the definition of %s", object.name), IndexRelationId, row);
        for (HeapTuple row : rows_with(InheritsRelationId, {{1, oid}}))
            keep(psprintf("parent %d of %s", form<FormData_pg_inherits>(row).inhseqno, object.name),
                 InheritsRelationId, row);
    }

    void keep(const char *label, Oid catalog_oid, HeapTuple tuple) {
        const Catalog &open = catalog(catalog_oid);
        TupleDesc type = open.table->rd_att;
        Datum values[64];
        bool nulls[lengthof(values)];
        if (type->natts > static_cast<int>(lengthof(values)))
            elog(ERROR, "catalog %u has too many columns", catalog_oid);
        heap_deform_tuple(tuple, type, values, nulls);

        auto *fields = static_cast<uint32 *>(palloc0(type->natts * sizeof(uint32)));
        for (int i = 0; i < type->natts; i++) {
            const FormData_pg_attribute &field = *TupleDescAttr(type, i);
            if (bms_is_member(i, open.skipped) ||
                may_change(catalog_oid, tuple, NameStr(field.attname)))
                continue;
            if (catalog_oid == IndexRelationId && i + 1 == Anum_pg_index_indkey)
                fields[i] = index_key_hash(tuple, values[i]);
            else if (!nulls[i])
                fields[i] = value_hash(field, values[i]);
            else if (field.atttypid == ACLITEMARRAYOID)
                fields[i] = default_acl_hash(catalog_oid, tuple);
        }
        rows_ = lappend(rows_, allocated(Row{label, catalog_oid, type->natts, fields}));
    }

    bool may_change(Oid catalog_oid, HeapTuple tuple, std::string_view field) const {
        // For a constraint with an index, this field only tells whether it was made as a
        // partition's.
        if (catalog_oid == ConstraintRelationId)
            return field == "connoinherit" &&
                   OidIsValid(form<FormData_pg_constraint>(tuple).conindid);
        if (catalog_oid != AttributeRelationId)
            return false;

        const auto &column = form<FormData_pg_attribute>(tuple);
        const auto kind = [&] { return get_rel_relkind(column.attrelid); };
        const auto is_index = [&] {
            return kind() == RELKIND_INDEX || kind() == RELKIND_PARTITIONED_INDEX;
        };
        if (field == "attidentity")
            return OidIsValid(planned_.keys.of(column.attrelid, column.attnum));
        // An index copies these when it is made.
        if (field == "attname" || field == "attcompression")
            return is_index();
        if (field == "attstorage")
            return is_index() || column.attstorage == get_typstorage(column.atttypid);
        return is_among(field, of_the_type) &&
               (OidIsValid(planned_.widened.of(column.attrelid, column.attnum)) || is_index() ||
                kind() == RELKIND_VIEW || kind() == RELKIND_MATVIEW);
    }

    // An index on id::bigint becomes one on the column, so expressions and widened columns hash
    // alike.
    uint32 index_key_hash(HeapTuple index, Datum key) const {
        const auto *columns = reinterpret_cast<const int2vector *>(DatumGetPointer(key));
        uint32 hash = 1;
        for (int i = 0; i < columns->dim1; i++) {
            const int column = columns->values[i];
            const bool is_widened =
                OidIsValid(planned_.widened.of(form<FormData_pg_index>(index).indrelid, column));
            hash = hash_combine(hash, is_widened ? 0 : column);
        }
        return hash;
    }

    static uint32 default_acl_hash(Oid catalog_oid, HeapTuple tuple) {
        if (catalog_oid == RelationRelationId)
            return acl_hash(acldefault(OBJECT_TABLE, form<FormData_pg_class>(tuple).relowner));
        if (catalog_oid == ProcedureRelationId)
            return acl_hash(acldefault(OBJECT_FUNCTION, form<FormData_pg_proc>(tuple).proowner));
        return 0;
    }

    // A field does not tell which catalog it refers to.
    uint32 oid_hash(Oid oid) const {
        for (const Catalog *open : each<Catalog>(oid < FirstNormalObjectId ? NIL : catalogs_))
            if (const Entry *entry = find({oid, open->table->rd_id}))
                return text_hash(entry->name);
        return oid;
    }

    uint32 value_hash(const FormData_pg_attribute &field, Datum value) const {
        const std::string_view name = NameStr(field.attname);
        if (field.atttypid == OIDOID && name == "reltoastrelid") {  // it comes and goes as needed
            const Datum options = cached_field(RELOID, value, Anum_pg_class_reloptions);
            return options == 0 ? 0 : options_hash(options);
        }
        if (field.atttypid == OIDOID)
            return oid_hash(DatumGetObjectId(value));
        if (field.atttypid == OIDVECTOROID || field.atttypid == OIDARRAYOID) {
            ArrayType *array = DatumGetArrayTypeP(value);
            uint32 hash = 1;
            for (int i = 0; i < ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)); i++) {
                const Oid oid = reinterpret_cast<const Oid *>(ARR_DATA_PTR(array))[i];
                const bool follows_type =
                    name == "indclass" &&
                    cached_field(CLAOID, oid, Anum_pg_opclass_opcdefault) != 0;
                hash = hash_combine(hash, follows_type ? 0 : oid_hash(oid));
            }
            return hash;
        }
        if (name == "attoptions")
            return options_hash(value);
        if (field.atttypid == ACLITEMARRAYOID)
            return acl_hash(DatumGetAclP(value));
        if (field.atttypid == PG_NODE_TREEOID && name != "relpartbound")
            return expression_hash(static_cast<Node *>(stringToNode(TextDatumGetCString(value))));
        return datum_image_hash(value, field.attbyval, field.attlen);
    }

    const Planned &planned_;
    HTAB *objects_;
    List *found_ = NIL;     // of Entry
    List *catalogs_ = NIL;  // of Catalog
    List *rows_ = NIL;      // of Row
    List *used_ = NIL;      // of Used
};

}  // namespace

CatalogState catalog_state(List *objects, const Planned &planned) {
    return Reader(planned).read(objects);
}

const char *differences(const CatalogState &old_state, const CatalogState &new_state) {
    StringInfoData lines;
    initStringInfo(&lines);
    // Nothing locks these, and a definition would have gone to whatever took the old name.
    for (const Used *used : each<Used>(old_state.used))
        if (const char *name = getObjectDescription(&used->address, true);
            name != nullptr && strcmp(name, used->name) != 0)
            appendStringInfo(&lines, "\nAnother session has renamed %s.", used->name);

    List *before = old_state.rows, *after = new_state.rows;
    const auto row = [](List *rows, int i) {
        return i < list_length(rows) ? static_cast<const Row *>(list_nth(rows, i)) : nullptr;
    };
    for (int i = 0, j = 0; row(before, i) != nullptr || row(after, j) != nullptr;) {
        const Row *was = row(before, i), *is = row(after, j);
        const int order = was == nullptr ? 1 : is == nullptr ? -1 : strcmp(was->label, is->label);
        if (order != 0)
            appendStringInfo(&lines, "\nIt would %s %s.", order < 0 ? "lose" : "add",
                             (order < 0 ? was : is)->label);
        else
            for (AttrNumber field = 0; field < was->count; field++)
                if (was->fields[field] != is->fields[field])
                    appendStringInfo(
                        &lines, "\nIt would change %s.%s of %s.", get_rel_name(is->catalog),
                        get_attname(is->catalog, static_cast<AttrNumber>(field + 1), false),
                        is->label);
        i += order <= 0;
        j += order >= 0;
    }
    return lines.len > 0 ? lines.data + 1 : nullptr;
}

}  // namespace snowflake
