// Describes a row-major matrix product to cuBLASLt, which is column-major.

#include "ops/cuda/Matmul.h"

#include "ops/cuda/Function.h"
#include "runtime/format/ElementType.h"

#include <cublasLt.h>

#include <algorithm>
#include <array>

#define RADDLE_CUBLASLT_FUNCTIONS(X)                                           \
  X(cublasLtGetStatusName)                                                     \
  X(cublasLtCreate)                                                            \
  X(cublasLtDestroy)                                                           \
  X(cublasLtMatrixLayoutCreate)                                                \
  X(cublasLtMatrixLayoutSetAttribute)                                          \
  X(cublasLtMatrixLayoutDestroy)                                               \
  X(cublasLtMatmulDescCreate)                                                  \
  X(cublasLtMatmulDescSetAttribute)                                            \
  X(cublasLtMatmulDescDestroy)                                                 \
  X(cublasLtMatmulPreferenceCreate)                                            \
  X(cublasLtMatmulPreferenceSetAttribute)                                      \
  X(cublasLtMatmulPreferenceDestroy)                                           \
  X(cublasLtMatmulAlgoGetHeuristic)                                            \
  X(cublasLtMatmul)

namespace raddle::ops {

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

struct CublasLt {
  using Library = CublasLt;
  static constexpr const char *kFile = "libcublasLt.so.13";

  Status check(cublasStatus_t status, const char *function) const {
    if (status == CUBLAS_STATUS_SUCCESS)
      return {};
    Code code = status == CUBLAS_STATUS_NOT_SUPPORTED  ? Code::Unsupported
                : status == CUBLAS_STATUS_ALLOC_FAILED ? Code::OutOfMemory
                                                       : Code::Internal;
    return Error(code, function, " failed with ",
                 cublasLtGetStatusName.raw(status));
  }

  RADDLE_CUBLASLT_FUNCTIONS(RADDLE_DECLARE_FUNCTION)
  Owned<cublasLtHandle_t> handle;
};

Result<std::shared_ptr<CublasLt>> openCublasLt(const FunctionFinder &find) {
  auto library = std::make_shared<CublasLt>();
  RADDLE_CUBLASLT_FUNCTIONS(RADDLE_LOAD_FUNCTION)
  cublasLtHandle_t handle = nullptr;
  RADDLE_TRY(library->cublasLtCreate(&handle));
  library->handle.reset(handle, library->cublasLtDestroy.raw);
  return library;
}

namespace {

enum Dim { Batch, Row, Column };

/// A batch of matrices as cuBLASLt sees it.
struct Matrix {
  /// Column-major: the transpose of the operand if `transpose` says so.
  View view;
  cublasOperation_t transpose;
  Owned<cublasLtMatrixLayout_t> layout;

  /// What the address of every matrix in the batch is a multiple of.
  uint32_t alignmentBytes() const {
    return commonAlignment(view.strides[Batch] * format::widthBytes(view.type),
                           view.alignmentBytes);
  }
};

/// D = activation(A B + C + bias), where the bias has one element for each row.
class Matmul : public Libraries::Prepared {
public:
  Matmul(std::shared_ptr<CublasLt> library, std::array<Matrix, 4> matrices,
         bool hasAddend, std::optional<View> bias)
      : library(std::move(library)), a(std::move(matrices[0])),
        b(std::move(matrices[1])), c(std::move(matrices[2])),
        d(std::move(matrices[3])), beta(hasAddend ? 1 : 0),
        bias(std::move(bias)) {}

  Status describe(cublasLtEpilogue_t epilogue);
  Status chooseAlgorithm();
  Status enqueue(std::span<void *const> buffers, void *workspace,
                 CUstream stream) override;

private:
  template <typename T>
  Status set(cublasLtMatmulDescAttributes_t attribute, T value) {
    return library->cublasLtMatmulDescSetAttribute(operation.get(), attribute,
                                                   &value, sizeof(T));
  }

  std::shared_ptr<CublasLt> library;
  Matrix a, b, c, d;
  float beta;
  std::optional<View> bias;
  Owned<cublasLtMatmulDesc_t> operation;
  cublasLtMatmulAlgo_t algorithm = {};
};

} // namespace

Status Matmul::describe(cublasLtEpilogue_t epilogue) {
  cublasLtMatmulDesc_t created = nullptr;
  // This compute type never rounds f32 operands to TF32.
  RADDLE_TRY(library->cublasLtMatmulDescCreate(&created, CUBLAS_COMPUTE_32F,
                                               CUDA_R_32F));
  operation.reset(created, library->cublasLtMatmulDescDestroy.raw);
  RADDLE_TRY(set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, a.transpose));
  RADDLE_TRY(set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, b.transpose));
  RADDLE_TRY(set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue));
  // The heuristic learns the bias's alignment from this, and never follows it.
  return bias ? set<uintptr_t>(CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                               bias->alignmentBytes)
              : Status();
}

Status Matmul::chooseAlgorithm() {
  cublasLtMatmulPreference_t preference = nullptr;
  RADDLE_TRY(library->cublasLtMatmulPreferenceCreate(&preference));
  Owned<cublasLtMatmulPreference_t> owner(
      preference, library->cublasLtMatmulPreferenceDestroy.raw);
  auto prefer = [&](cublasLtMatmulPreferenceAttributes_t key, auto value) {
    return library->cublasLtMatmulPreferenceSetAttribute(preference, key,
                                                         &value, sizeof(value));
  };
  RADDLE_TRY(prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                    uint64_t{Libraries::kWorkspaceBytes}));
  // The other ways to split k round their partial sums to the result's type.
  RADDLE_TRY(prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                    uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
  for (auto [key, matrix] :
       {std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, &a),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, &b),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, &c),
        std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, &d)})
    RADDLE_TRY(prefer(key, matrix->alignmentBytes()));

  // Timing the candidates would make the results differ from run to run.
  std::array<cublasLtMatmulHeuristicResult_t, 4> candidates = {};
  int count = 0;
  RADDLE_TRY(library->cublasLtMatmulAlgoGetHeuristic(
      library->handle.get(), operation.get(), a.layout.get(), b.layout.get(),
      c.layout.get(), d.layout.get(), preference, candidates.size(),
      candidates.data(), &count));
  for (const auto &candidate : std::span(candidates).first(count)) {
    if (candidate.state == CUBLAS_STATUS_SUCCESS) {
      algorithm = candidate.algo;
      return {};
    }
  }
  return refuse("cuBLASLt has no algorithm");
}

Status Matmul::enqueue(std::span<void *const> buffers, void *workspace,
                       CUstream stream) {
  if (bias)
    RADDLE_TRY(set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias->address(buffers)));
  float alpha = 1;
  return library->cublasLtMatmul(
      library->handle.get(), operation.get(), &alpha, a.view.address(buffers),
      a.layout.get(), b.view.address(buffers), b.layout.get(), &beta,
      c.view.address(buffers), c.layout.get(), d.view.address(buffers),
      d.layout.get(), &algorithm, workspace, Libraries::kWorkspaceBytes,
      stream);
}

static View transposed(const View &view) {
  return view.permuted({Batch, Column, Row});
}

static int64_t leadingDimension(const View &view) {
  return view.shape[Column] == 1 ? view.shape[Row] : view.strides[Column];
}

static bool isColumnMajor(const View &view) {
  return view.isContiguous(Row) && leadingDimension(view) >= view.shape[Row];
}

static Result<Matrix> describeMatrix(const CublasLt &library, const View &view,
                                     cublasOperation_t transpose) {
  if (std::ranges::max(view.shape) > INT32_MAX ||
      leadingDimension(view) > INT32_MAX)
    return refuse("a matrix is too large");
  cudaDataType type = view.type == format::F32    ? CUDA_R_32F
                      : view.type == format::BF16 ? CUDA_R_16BF
                                                  : CUDA_R_16F;
  cublasLtMatrixLayout_t layout = nullptr;
  RADDLE_TRY(library.cublasLtMatrixLayoutCreate(&layout, type, view.shape[Row],
                                                view.shape[Column],
                                                leadingDimension(view)));
  Matrix matrix = {
      view, transpose, {layout, library.cublasLtMatrixLayoutDestroy.raw}};
  auto set = [&](cublasLtMatrixLayoutAttribute_t key, auto value) {
    return library.cublasLtMatrixLayoutSetAttribute(layout, key, &value,
                                                    sizeof(value));
  };
  RADDLE_TRY(set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                 static_cast<int32_t>(view.shape[Batch])));
  RADDLE_TRY(
      set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, view.strides[Batch]));
  return matrix;
}

static Result<Matrix> describeFactor(const CublasLt &library,
                                     const View &view) {
  if (isColumnMajor(view))
    return describeMatrix(library, view, CUBLAS_OP_N);
  if (isColumnMajor(transposed(view)))
    return describeMatrix(library, transposed(view), CUBLAS_OP_T);
  return refuse("a factor has no unit stride, or overlaps itself");
}

static cublasLtEpilogue_t epilogueOf(const format::MatmulCall &call) {
  bool hasBias = call.has_bias();
  switch (call.activation()) {
  case format::MatmulCall::RELU:
    return hasBias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  case format::MatmulCall::GELU_TANH:
    return hasBias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  default:
    return hasBias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

Choice prepareMatmul(std::shared_ptr<CublasLt> library,
                     const format::MatmulCall &call,
                     std::span<const View> operands) {
  View a = operands[0];
  View b = operands[1];
  View d = operands[2];
  View c = call.has_addend() ? operands[3] : d;
  if (a.type != b.type || c.type != d.type ||
      (d.type != a.type && d.type != format::F32))
    return refuse("the types differ");

  // A row-major result is the column-major product of the transposes.
  if (isColumnMajor(transposed(d))) {
    a = transposed(operands[1]);
    b = transposed(operands[0]);
    c = transposed(c);
    d = transposed(d);
  } else if (!isColumnMajor(d) || call.has_bias()) {
    return refuse("the result's rows are not contiguous");
  }
  // Only C may repeat a column, with a leading dimension of 0.
  if (!isColumnMajor(c) && !(c.isContiguous(Row) && leadingDimension(c) == 0))
    return refuse("the addend is not laid out as the result is");

  std::optional<View> bias;
  if (call.has_bias()) {
    bias = operands.back();
    if (bias->type != d.type || !bias->isContiguous(0))
      return refuse("the bias is not a dense vector of the result's type");
  }

  RADDLE_ASSIGN(Matrix matrixA, describeFactor(*library, a));
  RADDLE_ASSIGN(Matrix matrixB, describeFactor(*library, b));
  RADDLE_ASSIGN(Matrix matrixC, describeMatrix(*library, c, CUBLAS_OP_N));
  RADDLE_ASSIGN(Matrix matrixD, describeMatrix(*library, d, CUBLAS_OP_N));
  auto matmul = std::make_shared<Matmul>(
      std::move(library), std::array{matrixA, matrixB, matrixC, matrixD},
      call.has_addend(), bias);
  RADDLE_TRY(matmul->describe(epilogueOf(call)));
  RADDLE_TRY(matmul->chooseAlgorithm());
  return matmul;
}

} // namespace raddle::ops
