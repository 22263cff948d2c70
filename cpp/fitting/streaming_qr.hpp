// Least squares by Householder QR, in memory that does not depend on the number of rows.
#pragma once

#include "fitting/features.hpp"

namespace widenet {

// The triangular factor R of all the rows added so far. Its bits do not depend on the threads.
// The first `unknowns` columns are the matrix, and the other `outputs` are right-hand sides.
class StreamingQR {
 public:
  StreamingQR(Index unknown_count, Index output_count)
      : unknowns(unknown_count), outputs(output_count), factor_(unknowns + outputs) {}

  // Adds the rows [features, targets] of a table.
  void add_features(const WeightedRows& table, const MatrixView& hidden,
                    const std::string& activation);
  // Adds the rows that another factor stands for.
  void merge(const StreamingQR& other);
  // Adds a row for each unknown, with one entry on the diagonal: a ridge penalty.
  void add_diagonal(const double* entries);

  // Reads and writes R, row-major and square.
  void assign(const double* from);
  void copy(double* out) const;
  // Writes the row-major (size, outputs) best fit by the first `size` unknowns.
  void solve(Index size, double* out) const;
  // Writes the inverse of the (unknowns, unknowns) part of R.
  void invert(double* out) const;

  const Index unknowns;
  const Index outputs;

 private:
  // With few panels, threads do better on separate rows than on the panels of one block.
  bool is_narrow() const { return factor_.count <= 14; }
  int threads(Index products, Index rows) const;
  template <class Entry>
  void add_upper_rows(Index count, Entry&& entry);
  // Consumes `block`, which is zero before panel `first`.
  void absorb(const Panels& block, Index first);
  template <class Entry>
  void solve_for(Index size, Index cols, Entry&& entry, double* out) const;

  Upper factor_;
};

}  // namespace widenet
