// PostgreSQL's headers with C linkage, and every difference between its major versions.
//
// ereport(ERROR) unwinds with longjmp, which skips destructors, and an exception that leaves C++
// aborts the server.  So a frame that an error can cross holds only trivially destructible
// objects, and the main library calls nothing that throws.
#pragma once

// These come first: PostgreSQL redefines snprintf and other names that they use.
#include <algorithm>
#include <array>
#include <bitset>
#include <chrono>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

// Empty on 15, where hidden visibility would otherwise hide the entry points too.
#define PGDLLEXPORT __attribute__((visibility("default")))

extern "C" {
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/nbtree.h"
#include "access/parallel.h"
#include "access/relation.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xloginsert.h"
#include "access/xlogrecovery.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_description.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_language.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_seclabel.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_statistic_ext.h"
#include "catalog/pg_tablespace.h"
#include "catalog/pg_trigger.h"
#include "catalog/storage_xlog.h"
#include "commands/extension.h"
#include "commands/sequence.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "common/base64.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "executor/functions.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "foreign/fdwapi.h"
#include "funcapi.h"
#include "jit/jit.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planmain.h"
#include "optimizer/planner.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/subselect.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "parser/parsetree.h"
#include "parser/scansup.h"
#include "partitioning/partbounds.h"
#include "pgstat.h"
#include "port/pg_bswap.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "postmaster/postmaster.h"
#include "replication/slot.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "storage/bufmgr.h"
#include "storage/dsm.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "storage/smgr.h"
#include "storage/spin.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/ascii.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/index_selfuncs.h"
#include "utils/inval.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/partcache.h"
#include "utils/rangetypes.h"
#include "utils/regproc.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/ruleutils.h"
#include "utils/selfuncs.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"
#include "utils/wait_event.h"
#include "windowapi.h"

PGDLLEXPORT void _PG_init(void);  // NOLINT(bugprone-reserved-identifier)
}

// In the headers of 15.20, this inline function calls heap_datum_check(), which 15.18 does not
// export.  A library that uses it does not load on the older minor release.  Use fastgetattr().
#pragma GCC poison heap_getattr

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "snowflake supports PostgreSQL 15 to 18"
#endif

#if PG_VERSION_NUM >= 180000
#define SNOWFLAKE_MODULE(library)                                         \
    extern "C" {                                                          \
    PG_MODULE_MAGIC_EXT(.name = (library), .version = SNOWFLAKE_VERSION); \
    }
#else
#define SNOWFLAKE_MODULE(library) \
    extern "C" {                  \
    PG_MODULE_MAGIC;              \
    }
#endif

// Minor releases before 15.9 and 16.5 lack it.
#ifndef GUC_ALLOW_IN_PARALLEL
#define GUC_ALLOW_IN_PARALLEL 0
#endif

// Opens the definition of a function that SQL can call.
#define SQL_FUNCTION(name)                    \
    extern "C" {                              \
    PGDLLEXPORT Datum name(PG_FUNCTION_ARGS); \
    PG_FUNCTION_INFO_V1(name);                \
    }                                         \
    Datum name(PG_FUNCTION_ARGS)

namespace snowflake {

#if PG_VERSION_NUM >= 180000
using Base64Byte = uint8;
#else
using Base64Byte = char;
#endif

#if PG_VERSION_NUM < 160000
using RelFileLocator = RelFileNode;
#endif

#if PG_VERSION_NUM < 170000
constexpr BackendId INVALID_PROC_NUMBER = InvalidBackendId;
#endif

// This process's index among MaxBackends.
inline int backend_number() {
#if PG_VERSION_NUM >= 170000
    return MyProcNumber;
#else
    return MyProc->pgprocno;
#endif
}

inline const config_generic *find_setting(const char *name) {
#if PG_VERSION_NUM >= 160000
    return find_option(name, false, true, ERROR);
#else
    for (int i = 0; i < GetNumConfigOptions(); i++)
        if (pg_strcasecmp(get_guc_variables()[i]->name, name) == 0)
            return get_guc_variables()[i];
    return nullptr;
#endif
}

inline AclResult may_execute(Oid function) {
#if PG_VERSION_NUM >= 160000
    return object_aclcheck(ProcedureRelationId, function, GetUserId(), ACL_EXECUTE);
#else
    return pg_proc_aclcheck(function, GetUserId(), ACL_EXECUTE);
#endif
}

inline bool owns_relation(Oid relation) {
#if PG_VERSION_NUM >= 160000
    return object_ownercheck(RelationRelationId, relation, GetUserId());
#else
    return pg_class_ownercheck(relation, GetUserId());
#endif
}

inline bool may_set_role(Oid member, Oid role) {
#if PG_VERSION_NUM >= 160000
    return member_can_set_role(member, role);
#else
    return is_member_of_role(member, role);
#endif
}

inline Oid primary_key_index(Relation table) {
#if PG_VERSION_NUM >= 180000
    return RelationGetPrimaryKeyIndex(table, false);
#else
    return RelationGetPrimaryKeyIndex(table);
#endif
}

// An ExecutorCheckPerms_hook that asks "allows", and then the hook that "next" holds.
template <bool (*allows)(List *tables, bool raises), ExecutorCheckPerms_hook_type &next>
#if PG_VERSION_NUM >= 160000
bool permission_hook(List *tables, List *permissions, bool raises) {
    return allows(tables, raises) && (next == nullptr || next(tables, permissions, raises));
}
#else
bool permission_hook(List *tables, bool raises) {
    return allows(tables, raises) && (next == nullptr || next(tables, raises));
}
#endif

// JSON_VALUE or its like.
inline bool is_json_query([[maybe_unused]] const Node *node) {
#if PG_VERSION_NUM >= 170000
    return IsA(node, JsonExpr);
#else
    return false;
#endif
}

// Calls the walker on the children of an expression or a query.
inline bool walk_tree(Node *node, bool (*walker)(Node *, void *), void *context) {
#if PG_VERSION_NUM >= 160000
    const auto callback = walker;
#else
    const auto callback = reinterpret_cast<bool (*)()>(reinterpret_cast<void (*)()>(walker));
#endif
    return IsA(node, Query) ? query_tree_walker(castNode(Query, node), callback, context, 0)
                            : expression_tree_walker(node, callback, context);
}

// Copies an expression's top node, and calls the mutator for each of its children.
inline Node *mutate_tree(Node *node, Node *(*mutator)(Node *, void *), void *context) {
#if PG_VERSION_NUM >= 160000
    return expression_tree_mutator(node, mutator, context);
#else
    return expression_tree_mutator(
        node, reinterpret_cast<Node *(*)()>(reinterpret_cast<void (*)()>(mutator)), context);
#endif
}

// Whether the query reads the table under the current user's SELECT privileges and policies.
inline bool is_read_as_current_user([[maybe_unused]] const Query *query, RangeTblEntry *table) {
#if PG_VERSION_NUM >= 160000
    if (table->perminfoindex == 0)
        return false;
    const RTEPermissionInfo *access = getRTEPermissionInfo(query->rteperminfos, table);
#else
    const RangeTblEntry *access = table;
#endif
    return !OidIsValid(access->checkAsUser) && (access->requiredPerms & ACL_SELECT) != 0;
}

// TZ or DTZ with the offset east of UTC, DYNTZ with its zone, or UNKNOWN_FIELD if the name is no
// abbreviation of a time zone.
inline int abbreviation_kind(char *name, int &offset, pg_tz *&zone) {
#if PG_VERSION_NUM >= 160000
    int kind = 0;
    DateTimeErrorExtra error;
    return DecodeTimezoneAbbrev(0, name, &kind, &offset, &zone, &error) == 0 ? kind : DYNTZ;
#else
    return DecodeTimezoneAbbrev(0, name, &offset, &zone);
#endif
}

// A restriction for a clause that stands for another, at the same level of security.
inline RestrictInfo *restriction_like(PlannerInfo *root, Expr *clause, const RestrictInfo *other) {
#if PG_VERSION_NUM >= 160000
    return make_restrictinfo(root, clause, true, false, false, false, other->security_level,
                             nullptr, nullptr, nullptr);
#else
    return make_restrictinfo(root, clause, true, false, false, other->security_level, nullptr,
                             nullptr, nullptr);
#endif
}

// Whether both are conditions in the ON clause of one outer join.  Since PostgreSQL 16, such a
// clause can have a version for each order of the joins.
inline bool are_in_same_outer_join(const RestrictInfo *one, const RestrictInfo *other) {
#if PG_VERSION_NUM >= 160000
    if (!bms_equal(one->incompatible_relids, other->incompatible_relids))
        return false;
#endif
    return !one->is_pushed_down && !other->is_pushed_down &&
           bms_equal(one->required_relids, other->required_relids);
}

inline bool is_descending(const PathKey *key) {
#if PG_VERSION_NUM >= 180000
    return key->pk_cmptype == COMPARE_GT;
#else
    return key->pk_strategy == BTGreaterStrategyNumber;
#endif
}

// The members of the class, among which are all that belong to the relation.
inline List *members_for(EquivalenceClass *ec, [[maybe_unused]] const RelOptInfo *rel) {
#if PG_VERSION_NUM >= 180000
    List *members = NIL;
    EquivalenceMemberIterator iterator;
    setup_eclass_member_iterator(&iterator, ec, IS_OTHER_REL(rel) ? rel->relids : nullptr);
    while (EquivalenceMember *member = eclass_member_iterator_next(&iterator))
        members = lappend(members, member);
    return members;
#else
    return ec->ec_members;
#endif
}

// What the columns of a join, or of a query's groups, stand for.
inline List *aliased_expressions(const RangeTblEntry *table) {
#if PG_VERSION_NUM >= 180000
    if (table->rtekind == RTE_GROUP)
        return table->groupexprs;
#endif
    return table->joinaliasvars;
}

inline bool is_not_null([[maybe_unused]] PlannerInfo *root, const RelOptInfo *rel,
                        AttrNumber column) {
#if PG_VERSION_NUM >= 170000
    return bms_is_member(column, rel->notnullattnums);
#else
    HeapTuple tuple = SearchSysCacheAttNum(planner_rt_fetch(rel->relid, root)->relid, column);
    const bool not_null = reinterpret_cast<Form_pg_attribute>(GETSTRUCT(tuple))->attnotnull;
    ReleaseSysCache(tuple);
    return not_null;
#endif
}

// Answers a support request for a window function that ignores its frame; false if it is another.
inline bool choose_cheapest_frame([[maybe_unused]] Node *request) {
#if PG_VERSION_NUM >= 160000
    if (IsA(request, SupportRequestOptimizeWindowClause)) {
        castNode(SupportRequestOptimizeWindowClause, request)->frameOptions =
            FRAMEOPTION_NONDEFAULT | FRAMEOPTION_ROWS | FRAMEOPTION_START_UNBOUNDED_PRECEDING |
            FRAMEOPTION_END_CURRENT_ROW;
        return true;
    }
#endif
    return false;
}

inline uint32 wait_event([[maybe_unused]] const char *name) {
#if PG_VERSION_NUM >= 170000
    return WaitEventExtensionNew(name);
#else
    return PG_WAIT_EXTENSION;
#endif
}

}  // namespace snowflake
