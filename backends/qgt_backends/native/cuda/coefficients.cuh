// `fill` computes the tables of coefficients from the parameters, and `drain` is its derivative.
// Each has a thread for each row and formula of each table. program.py explains the formulas.
enum { MATRIX, UNITARY, UNIT };

struct Term {
  Index group;  // Counted from the weights' 0. It is negative if the term is fixed.
  Index column, matrices;
  Index slope;  // Where in a row of slopes its derivative goes.
  double scale, rate;
};
struct Formula { Index kind, offset, first_term, terms; };
struct Table { Index jobs, first_formula, formulas, first_slope, slopes; };
struct Filling {
  Arrays arrays;
  Index table_count;
  const Table* tables;
  const Formula* formulas;
  const Term* terms;
  const Complex* constants;
  const Real* values;
  Number* coefficients;
  const Number* pulls;  // The gradient of the coefficients.
  Real* slopes;
};

struct Job {
  const Filling& p;
  Index array;
  unsigned row;
  const Term* terms;
  Index count;

  DEVICE Real value(Index i) const {
    const Term& term = terms[i];
    if (term.group < 0) return term.scale;
    const Index start = p.arrays.locate(row, array, 1 + p.table_count + term.group);
    return (Real)term.scale * p.values[start + term.column];
  }
  DEVICE Matrix constant(Index at) const {
    const Complex* c = p.constants + at;
    return {number(c[0].x, c[0].y), number(c[1].x, c[1].y), number(c[2].x, c[2].y),
            number(c[3].x, c[3].y)};
  }
  DEVICE Matrix gate(Index i) const {
    const Term& term = terms[i];
    const Matrix m = constant(term.matrices);
    if (term.group < 0) return m;
    const Real angle = value(i) * (Real)term.rate;
    const Number c = number(cos(angle), 0), s = number(sin(angle), 0);
    const Matrix even = constant(term.matrices + 4), odd = constant(term.matrices + 8);
    return {m.a + even.a * c + odd.a * s, m.b + even.b * c + odd.b * s,
            m.c + even.c * c + odd.c * s, m.d + even.d * c + odd.d * s};
  }
  // The values' norm is `largest` times the result. Kept apart, neither can overflow.
  DEVICE Real norm(Real& largest) const {
    largest = 0;
    for (Index i = 0; i < count; i++) {
      const Real size = fabs(value(i));
      if (size > largest || size != size) largest = size;
    }
    double squares = 0;
    for (Index i = 0; i < count && largest != 0; i++) {
      const Real part = value(i) / largest;
      squares += part * part;
    }
    return sqrt((Real)squares);
  }

  DEVICE void fill_unit(Number* out) const {
    Real largest;
    const Real rest = norm(largest);
    for (Index i = 0; i < count; i++)
      out[i] = number(largest == 0 ? i == 0 : value(i) / largest / rest, 0);
  }
  DEVICE void fill_matrix(Number* out) const {
    Matrix m = gate(0);
    for (Index i = 1; i < count; i++) m = gate(i) * m;
    out[0] = m.a, out[1] = m.b, out[2] = m.c, out[3] = m.d;
  }

  DEVICE void give(Real* slopes, Index i, Real slope) const {
    if (terms[i].group >= 0) slopes[terms[i].slope] = slope * (Real)terms[i].scale;
  }
  DEVICE void drain_unit(const Number* out, const Number* pull, Real* slopes) const {
    Real largest;
    const Real rest = norm(largest);
    double along = 0;
    for (Index i = 0; i < count; i++) along += re(pull[i]) * re(out[i]);
    for (Index i = 0; i < count; i++)
      give(slopes, i, largest == 0 ? 0 : (re(pull[i]) - (Real)along * re(out[i])) / rest / largest);
  }
  // `turn` is the product's gradient times its adjoint.
  DEVICE void drain_matrix(Matrix turn, Real* slopes) const {
    for (Index i = count - 1; i >= 0; i--) {
      if (terms[i].group >= 0) {
        const Matrix k = constant(terms[i].matrices + 12);
        const Number left = conj(turn.a) * k.a + conj(turn.b) * k.b;
        give(slopes, i, re(left + conj(turn.c) * k.c + conj(turn.d) * k.d));
      }
      if (i == 0) break;
      const Matrix factor = gate(i);
      turn = factor.adjoint() * turn * factor;
    }
  }
};

template <bool BACKWARD> DEVICE void coefficients(const Filling& p) {
  Index place = blockIdx.x * (Index)blockDim.x + threadIdx.x, t = 0;
  while (t < p.table_count && place >= p.tables[t].jobs) place -= p.tables[t++].jobs;
  if (t == p.table_count) return;
  const Table& table = p.tables[t];
  const Formula& formula = p.formulas[table.first_formula + place % table.formulas];
  const unsigned row = place / table.formulas;
  const Job job{p, 1 + t, row, p.terms + formula.first_term, formula.terms};
  const Index at = p.arrays.locate(row, 1 + t, 1 + t) + formula.offset;
  Number* out = p.coefficients + at;
  if (!BACKWARD) return formula.kind == UNIT ? job.fill_unit(out) : job.fill_matrix(out);

  const Number* pull = p.pulls + at;
  Real* slopes = p.slopes + table.first_slope + row * table.slopes;
  bool pulled = false;
  for (Index i = 0; i < (formula.kind == UNIT ? formula.terms : 4); i++)
    pulled |= re(pull[i]) != 0 || im(pull[i]) != 0;
  if (!pulled) {  // A row that was not run may hold NaN.
    for (Index i = 0; i < formula.terms; i++) job.give(slopes, i, 0);
  } else if (formula.kind == UNIT) {
    job.drain_unit(out, pull, slopes);
  } else if (formula.kind == MATRIX) {
    job.drain_matrix(matrix(pull) * matrix(out).adjoint(), slopes);
  } else {  // As `Turn` packs it.
    job.drain_matrix({number(0, re(pull[0])), pull[1], Number{}, number(0, im(pull[0]))}, slopes);
  }
}

extern "C" __global__ void fill(const __grid_constant__ Filling p) { coefficients<false>(p); }
extern "C" __global__ void drain(const __grid_constant__ Filling p) { coefficients<true>(p); }
