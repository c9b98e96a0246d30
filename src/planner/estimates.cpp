// Estimates conditions on an ID's time from the statistics of the ID.  PostgreSQL has none for the
// time, so its own estimates are defaults.  Nothing here can change a result.
#include <cmath>

#include "planner/planner.h"
#include "server/timestamps.h"

namespace snowflake {
namespace {

// The bounds of an ID column's buckets.  It has none if the table has not been analyzed.
struct Histogram {
    const Datum *bounds;
    int bucket_count;
    double distinct_id_count;

    int64_t get_id(int index) const { return DatumGetInt64(bounds[index]); }
};

Histogram read_histogram(PlannerInfo *root, const Decoder &decoder) {
    VariableStatData statistics;
    examine_variable(root, reinterpret_cast<Node *>(decoder.id), 0, &statistics);
    AttStatsSlot slot{};
    if (HeapTupleIsValid(statistics.statsTuple))
        get_attstatsslot(&slot, statistics.statsTuple, STATISTIC_KIND_HISTOGRAM, InvalidOid,
                         ATTSTATSSLOT_VALUES);
    bool is_default = false;
    const double distinct_id_count = get_variable_numdistinct(&statistics, &is_default);
    ReleaseVariableStats(statistics);
    return {slot.values, std::max(slot.nvalues - 1, 0), distinct_id_count};
}

Millis get_time(Layout layout, int64_t id) {
    return layout.position_of(std::clamp<int64_t>(id, 0, layout.greatest_id())).time;
}

// The fraction of the rows that one time matches.  A bucket cannot have more distinct times than it
// has distinct IDs, or than it spans milliseconds.
Selectivity estimate_one_time(PlannerInfo *root, const Decoder &decoder) {
    const Histogram histogram = read_histogram(root, decoder);
    const Layout layout = decoder.get_constant_layout();
    double time_count = histogram.bucket_count == 0 ? histogram.distinct_id_count : 0;
    for (int i = 0; i < histogram.bucket_count; i++) {
        const Millis span =
            get_time(layout, histogram.get_id(i + 1)) - get_time(layout, histogram.get_id(i));
        time_count += std::min(histogram.distinct_id_count / histogram.bucket_count,
                               static_cast<double>(span.count()));
    }
    return 1 / std::max(time_count, 1.0);
}

// The selectivity of a join clause in which every arm tests the time for equality.
std::optional<Selectivity> estimate_equalities(PlannerInfo *root, const RelOptInfo *rel,
                                               Node *clause) {
    check_stack_depth();
    if (is_orclause(clause)) {
        Selectivity sum = 0;
        for (Node *arm : each<Node>(castNode(BoolExpr, clause)->args)) {
            const std::optional<Selectivity> selectivity = estimate_equalities(root, rel, arm);
            if (!selectivity)
                return std::nullopt;
            sum += *selectivity;
        }
        return std::min(sum, 1.0);
    }
    if (!is_opclause(clause) ||
        get_op_opfamily_strategy(castNode(OpExpr, clause)->opno, btree_family_of(TIMESTAMPTZOID)) !=
            BTEqualStrategyNumber)
        return std::nullopt;
    for (Node *operand : each<Node>(castNode(OpExpr, clause)->args))
        if (const std::optional<Decoder> decoder = as_decoder(operand, rel->relid);
            decoder && decoder->has_constant_epoch())
            return estimate_one_time(root, *decoder);
    return std::nullopt;
}

// A converted table has one bucket that reaches from its last sequence value to a recent ID, or to
// the present if the table was analyzed before it had any.  PostgreSQL spreads that bucket's rows
// over all the years since the epoch, and so finds none in a recent range.  This returns the
// fraction of the table that it misses.  It assumes that half of the bucket is new rows, and that
// the logarithm of their age is uniform, since the conversion may have been seconds or years ago.
Selectivity estimate_rows_in_gap(PlannerInfo *root, const Decoder &decoder, int64_t lower_bound,
                                 int64_t upper_bound) {
    const Layout layout = decoder.get_constant_layout();
    const int64_t min_id = layout.min_timestamped_id();
    if (lower_bound < min_id || lower_bound >= upper_bound)
        return 0;
    const Histogram histogram = read_histogram(root, decoder);
    if (histogram.bucket_count == 0 || histogram.get_id(0) >= min_id)
        return 0;

    Millis end = from_timestamp(GetCurrentStatementStartTimestamp());
    for (int i = histogram.bucket_count; i > 0 && histogram.get_id(i) >= min_id; i--)
        end = get_time(layout, histogram.get_id(i));
    const auto get_log_age = [&](int64_t id) {
        return std::log1p(std::max(in_seconds(end - get_time(layout, id)), 0.0));
    };
    const double gap_fraction =
        (get_log_age(lower_bound) - get_log_age(upper_bound)) / std::max(get_log_age(0), 1.0);
    return gap_fraction / 2 / histogram.bucket_count;
}

// The factor by which the estimate of a table's filters on one ID is too low because of that
// bucket.
double estimate_gap_correction(const RangeFinder &finder, const RelOptInfo *estimated) {
    const Decoder &decoder = static_cast<Range *>(linitial(finder.found))->decoder;
    List *bounds = NIL;
    int64_t lower_bound = -1;
    int64_t upper_bound = max_id;
    for (RestrictInfo *filter : each<RestrictInfo>(estimated->baserestrictinfo)) {
        const auto *bound = reinterpret_cast<OpExpr *>(filter->clause);
        if (!is_opclause(bound) || (bound->opfuncid != F_INT8GT && bound->opfuncid != F_INT8LE) ||
            !equal(get_leftop(bound), decoder.id))
            continue;
        const auto *limit =
            reinterpret_cast<Const *>(estimate_expression_value(finder.root, get_rightop(bound)));
        if (!IsA(limit, Const) || limit->constisnull)
            continue;
        bounds = lappend(bounds, filter);
        if (bound->opfuncid == F_INT8GT)
            lower_bound = std::max(lower_bound, DatumGetInt64(limit->constvalue));
        else
            upper_bound = std::min(upper_bound, DatumGetInt64(limit->constvalue));
    }
    const Selectivity missing_selectivity =
        decoder.has_constant_epoch()
            ? estimate_rows_in_gap(finder.root, decoder, lower_bound, upper_bound)
            : 0;
    if (missing_selectivity <= 0)
        return 1;
    const Selectivity range_selectivity =
        clauselist_selectivity(finder.root, bounds, 0, JOIN_INNER, nullptr);
    return range_selectivity > 0 ? 1 + missing_selectivity / range_selectivity : 1;
}

struct IndexWithRanges {
    IndexOptInfo index;
    List *ranges;
};

const Range *find_equality_range(List *ranges, const Expr *bound) {
    for (const Range *range : each<Range>(ranges))
        if (range->is_timestamp_equality && list_member_ptr(range->bounds, bound))
            return range;
    return nullptr;
}

// Costs a B-tree scan with "id = 0", at the selectivity of one time, in place of each range of an
// equality.  PostgreSQL would take each of the range's two bounds to select a third of the table.
template <typename... Results>
void estimate_index_cost(PlannerInfo *root, IndexPath *path, double loop_count,
                         Results... results) {
    List *ranges = reinterpret_cast<IndexWithRanges *>(path->indexinfo)->ranges;
    IndexPath estimated = *path;
    estimated.indexclauses = NIL;
    for (IndexClause *clause : each<IndexClause>(path->indexclauses)) {
        if (const Range *range = find_equality_range(ranges, clause->rinfo->clause)) {
            if (clause->rinfo->clause != linitial(range->bounds))
                continue;
            const Decoder &decoder = range->decoder;
            RestrictInfo *equality = make_simple_restrictinfo(
                root, compare_id(decoder, BTEqualStrategyNumber, int8_constant(0)));
            equality->norm_selec = estimate_one_time(root, decoder);
            clause = allocated(*clause);
            clause->indexquals = list_of(equality);
        }
        estimated.indexclauses = lappend(estimated.indexclauses, clause);
    }
    btcostestimate(root, &estimated, loop_count, results...);
}

bool is_in_semijoin_or_antijoin(const PlannerInfo *root, const RestrictInfo *clause) {
    const each<SpecialJoinInfo> joins(root->join_info_list);
    return std::any_of(joins.begin(), joins.end(), [&](const SpecialJoinInfo *join) {
        return (join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI) &&
               bms_overlap(join->syn_righthand, clause->clause_relids);
    });
}

}  // namespace

void correct_rows(const RangeFinder &finder, RelOptInfo *estimated) {
    RelOptInfo *rel = finder.rel;
    const Selectivity selectivity =
        clauselist_selectivity(finder.root, estimated->baserestrictinfo, 0, JOIN_INNER, nullptr);
    const double rows = estimated->rows = clamp_row_est(
        rel->tuples * std::min(selectivity * estimate_gap_correction(finder, estimated), 1.0));
    const double default_row_count = std::exchange(rel->rows, rows);
    for (Path *path : each<Path>(list_concat_copy(rel->pathlist, rel->partial_pathlist)))
        path->rows = clamp_row_est(path->rows * rows / default_row_count);
    while ((rel = parent_of(finder.root, rel)) != nullptr)
        rel->rows = clamp_row_est(rel->rows + rows - default_row_count);
}

double estimate_parameterized_rows(PlannerInfo *root, RelOptInfo *estimated, List *join_clauses) {
    Selectivity selectivity = 1;
    List *other_clauses = NIL;
    for (RestrictInfo *clause : each<RestrictInfo>(join_clauses))
        if (const std::optional<Selectivity> equalities =
                estimate_equalities(root, estimated, reinterpret_cast<Node *>(clause->clause)))
            selectivity *= *equalities;
        else
            other_clauses = lappend(other_clauses, clause);
    return clamp_row_est(selectivity *
                         get_parameterized_baserel_size(root, estimated, other_clauses));
}

// PostgreSQL caches a join clause's selectivity in the clause.  An equality can have a clause for
// each order of its sides, and the parameterized paths have the second.
void correct_join_selectivities(PlannerInfo *root, RelOptInfo *rel) {
    List *clauses = list_concat_copy(find_time_equalities(root, rel), rel->joininfo);
    for (const ParamPathInfo *info : each<ParamPathInfo>(rel->ppilist))
        clauses = list_concat_unique_ptr(clauses, info->ppi_clauses);
    for (RestrictInfo *clause : each<RestrictInfo>(clauses))
        if (const std::optional<Selectivity> selectivity =
                estimate_equalities(root, rel, reinterpret_cast<Node *>(clause->clause))) {
            clause->norm_selec = *selectivity;
            if (!is_in_semijoin_or_antijoin(root, clause))  // where it is a fraction of outer rows
                clause->outer_selec = *selectivity;
        }
}

void estimate_equality_bounds(RelOptInfo *copy, List *ranges) {
    const amcostestimate_function estimate = estimate_index_cost;
    for (IndexOptInfo *&index : each<IndexOptInfo>(copy->indexlist)) {
        if (index->relam != BTREE_AM_OID)
            continue;
        index = &allocated(IndexWithRanges{*index, ranges})->index;
        index->amcostestimate = reinterpret_cast<decltype(index->amcostestimate)>(estimate);
    }
}

}  // namespace snowflake
