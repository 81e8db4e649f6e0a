// Stands in for cuBLASLt. Its one algorithm needs all that it was promised.

#include "runtime/device/emulator/DenseMath.h"
#include "runtime/device/emulator/Stream.h"
#include "runtime/format/ElementType.h"

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

using namespace raddle;
using namespace raddle::emulator;

struct cublasLtContext {};

namespace {

struct Layout {
  cudaDataType type;
  int64_t rows, columns, leading;
  int32_t order = CUBLASLT_ORDER_COL;
  int32_t batches = 1;
  int64_t batchStride = 0;

  format::ElementType elementType() const {
    return type == CUDA_R_32F    ? format::F32
           : type == CUDA_R_16F  ? format::F16
           : type == CUDA_R_16BF ? format::BF16
                                 : format::ELEMENT_TYPE_UNSPECIFIED;
  }

  bool overlapsItself() const {
    return leading < (order == CUBLASLT_ORDER_COL ? rows : columns);
  }

  /// The transpose of op(matrix), indexed (batch, column, row).
  Strided view(const void *data, int32_t op = CUBLAS_OP_N) const {
    Strided result = {elementType(),
                      {batches, columns, rows},
                      {batchStride, leading, 1},
                      const_cast<void *>(data)};
    if ((order == CUBLASLT_ORDER_ROW) != (op != CUBLAS_OP_N))
      std::swap(result.strides[1], result.strides[2]);
    if (op != CUBLAS_OP_N)
      std::swap(result.shape[1], result.shape[2]);
    return result;
  }
};

struct Operation {
  cublasComputeType_t computeType;
  cudaDataType scaleType;
  int32_t opA = CUBLAS_OP_N;
  int32_t opB = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  void *bias = nullptr;
};

struct Preference {
  uint64_t workspaceBytes = 0;
  uint32_t reductionSchemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  /// Of A, B, C and D.
  std::array<uint32_t, 4> alignmentBytes = {256, 256, 256, 256};
};

struct Algorithm {
  Preference needs;
  uint32_t biasAlignmentBytes;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

struct Product {
  Strided a, b, c, d, bias;
  float alpha, beta;
  uint32_t epilogue;

  Status run() const;
};

} // namespace

static float activate(uint32_t epilogue, float x) {
  if (epilogue & CUBLASLT_EPILOGUE_RELU)
    return std::max(x, 0.0F);
  if (!(epilogue & CUBLASLT_EPILOGUE_GELU))
    return x;
  float slope =
      std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  return 0.5F * x * (1 + std::tanh(slope * (x + 0.044715F * x * x * x)));
}

Status Product::run() const {
  RADDLE_TRY(a.checkOnDevice("cuBLASLt's A"));
  RADDLE_TRY(b.checkOnDevice("cuBLASLt's B"));
  RADDLE_TRY(d.checkOnDevice("cuBLASLt's D"));
  int64_t n = d.shape[1];
  int64_t m = d.shape[2];
  int64_t k = a.shape[1];
  Dense valuesA = a.load();
  Dense valuesB = b.load();
  Dense result(countElements(d.shape));
  for (int64_t batch = 0; batch < d.shape[0]; ++batch)
    multiply(&valuesB[batch * n * k], &valuesA[batch * k * m],
             &result[batch * n * m], n, k, m);
  for (float &value : result)
    value *= alpha;

  auto add = [&](const Strided &term, float factor,
                 const char *name) -> Status {
    RADDLE_TRY(term.checkOnDevice(name));
    std::ranges::transform(result, term.load(), result.begin(),
                           [&](float x, float y) { return x + factor * y; });
    return {};
  };
  if (beta != 0)
    RADDLE_TRY(add(c, beta, "cuBLASLt's C"));
  if (epilogue & CUBLASLT_EPILOGUE_BIAS)
    RADDLE_TRY(add(bias, 1, "cuBLASLt's bias"));
  for (float &value : result)
    value = activate(epilogue, value);
  d.store(result);
  return {};
}

static const Layout &layoutOf(cublasLtMatrixLayout_t layout) {
  return *reinterpret_cast<Layout *>(layout);
}

static cublasStatus_t checkProblem(const Operation &operation, const Layout &a,
                                   const Layout &b, const Layout &c,
                                   const Layout &d) {
  Extents shapeA = a.view(nullptr, operation.opA).shape;
  Extents shapeB = b.view(nullptr, operation.opB).shape;
  Extents shapeD = {d.batches, d.columns, d.rows};
  if (shapeA != Extents{d.batches, shapeB[2], d.rows} ||
      shapeB != Extents{d.batches, d.columns, shapeA[1]} ||
      c.view(nullptr).shape != shapeD || c.order != d.order ||
      a.overlapsItself() || b.overlapsItself() || d.overlapsItself() ||
      (c.overlapsItself() && c.leading != 0) ||
      (d.batches > 1 && d.batchStride == 0))
    return CUBLAS_STATUS_INVALID_VALUE;

  for (const Layout *layout : {&a, &b, &c, &d})
    if (!format::isKnown(layout->elementType()) || layout->batchStride < 0 ||
        std::ranges::min(layout->view(nullptr).shape) < 1 ||
        layout->order > CUBLASLT_ORDER_ROW)
      return CUBLAS_STATUS_NOT_SUPPORTED;
  if (operation.computeType != CUBLAS_COMPUTE_32F ||
      operation.scaleType != CUDA_R_32F || a.type != b.type ||
      c.type != d.type || (d.type != a.type && d.type != CUDA_R_32F))
    return CUBLAS_STATUS_NOT_SUPPORTED;

  switch (operation.epilogue) {
  case CUBLASLT_EPILOGUE_DEFAULT:
    return CUBLAS_STATUS_SUCCESS;
  case CUBLASLT_EPILOGUE_BIAS:
  case CUBLASLT_EPILOGUE_RELU:
  case CUBLASLT_EPILOGUE_RELU_BIAS:
  case CUBLASLT_EPILOGUE_GELU:
  case CUBLASLT_EPILOGUE_GELU_BIAS:
    return d.order == CUBLASLT_ORDER_COL ? CUBLAS_STATUS_SUCCESS
                                         : CUBLAS_STATUS_NOT_SUPPORTED;
  default:
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

/// Up to 256, which a null pointer counts as.
static uint32_t alignmentOf(const void *address) {
  return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(address) | 256);
}

template <typename Handle, typename Object>
static cublasStatus_t create(Handle *handle, Object object) {
  if (!handle)
    return CUBLAS_STATUS_INVALID_VALUE;
  *handle = reinterpret_cast<Handle>(new Object(object));
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Object> static cublasStatus_t destroy(void *handle) {
  delete static_cast<Object *>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
static cublasStatus_t assign(T &field, const void *value, size_t sizeBytes) {
  if (!value || sizeBytes != sizeof(T))
    return CUBLAS_STATUS_INVALID_VALUE;
  field = *static_cast<const T *>(value);
  return CUBLAS_STATUS_SUCCESS;
}

const char *cublasLtGetStatusName(cublasStatus_t status) {
  switch (status) {
  case CUBLAS_STATUS_SUCCESS:
    return "CUBLAS_STATUS_SUCCESS";
  case CUBLAS_STATUS_INVALID_VALUE:
    return "CUBLAS_STATUS_INVALID_VALUE";
  case CUBLAS_STATUS_NOT_SUPPORTED:
    return "CUBLAS_STATUS_NOT_SUPPORTED";
  default:
    return "CUBLAS_STATUS_EXECUTION_FAILED";
  }
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
  return create(lightHandle, cublasLtContext());
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
  return destroy<cublasLtContext>(lightHandle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout,
                                          cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t ld) {
  return create(matLayout, Layout{type, static_cast<int64_t>(rows),
                                  static_cast<int64_t>(cols), ld});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
  return destroy<Layout>(matLayout);
}

cublasStatus_t
cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                 cublasLtMatrixLayoutAttribute_t attr,
                                 const void *buf, size_t sizeInBytes) {
  auto &layout = *reinterpret_cast<Layout *>(matLayout);
  switch (attr) {
  case CUBLASLT_MATRIX_LAYOUT_ORDER:
    return assign(layout.order, buf, sizeInBytes);
  case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
    return assign(layout.batches, buf, sizeInBytes);
  case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
    return assign(layout.batchStride, buf, sizeInBytes);
  default:
    return CUBLAS_STATUS_INVALID_VALUE;
  }
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc,
                                        cublasComputeType_t computeType,
                                        cudaDataType_t scaleType) {
  return create(matmulDesc, Operation{computeType, scaleType});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
  return destroy<Operation>(matmulDesc);
}

cublasStatus_t
cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                               cublasLtMatmulDescAttributes_t attr,
                               const void *buf, size_t sizeInBytes) {
  auto &operation = *reinterpret_cast<Operation *>(matmulDesc);
  switch (attr) {
  case CUBLASLT_MATMUL_DESC_TRANSA:
    return assign(operation.opA, buf, sizeInBytes);
  case CUBLASLT_MATMUL_DESC_TRANSB:
    return assign(operation.opB, buf, sizeInBytes);
  case CUBLASLT_MATMUL_DESC_EPILOGUE:
    return assign(operation.epilogue, buf, sizeInBytes);
  case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
    return assign(operation.bias, buf, sizeInBytes);
  default:
    return CUBLAS_STATUS_INVALID_VALUE;
  }
}

cublasStatus_t
cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref) {
  return create(pref, Preference());
}

cublasStatus_t
cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
  return destroy<Preference>(pref);
}

cublasStatus_t
cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                     cublasLtMatmulPreferenceAttributes_t attr,
                                     const void *buf, size_t sizeInBytes) {
  auto &preference = *reinterpret_cast<Preference *>(pref);
  if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return assign(preference.workspaceBytes, buf, sizeInBytes);
  if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return assign(preference.reductionSchemes, buf, sizeInBytes);
  size_t matrix = attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  if (matrix < preference.alignmentBytes.size())
    return assign(preference.alignmentBytes[matrix], buf, sizeInBytes);
  return CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc,
    cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
    cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[],
    int *returnAlgoCount) {
  if (!lightHandle || !operationDesc || !Adesc || !Bdesc || !Cdesc || !Ddesc ||
      !preference || requestedAlgoCount < 1)
    return CUBLAS_STATUS_INVALID_VALUE;
  *returnAlgoCount = 0;
  const auto &operation = *reinterpret_cast<Operation *>(operationDesc);
  if (cublasStatus_t status =
          checkProblem(operation, layoutOf(Adesc), layoutOf(Bdesc),
                       layoutOf(Cdesc), layoutOf(Ddesc)))
    return status;

  Algorithm algorithm = {*reinterpret_cast<Preference *>(preference),
                         alignmentOf(operation.bias)};
  cublasLtMatmulHeuristicResult_t &result = heuristicResultsArray[0];
  result = {.workspaceSize = algorithm.needs.workspaceBytes,
            .state = CUBLAS_STATUS_SUCCESS};
  std::memcpy(&result.algo, &algorithm, sizeof(algorithm));
  *returnAlgoCount = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t
cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
               const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc,
               const void *B, cublasLtMatrixLayout_t Bdesc, const void *beta,
               const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
               cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
               void *workspace, size_t workspaceSizeInBytes,
               cudaStream_t stream) {
  if (!lightHandle || !computeDesc || !Adesc || !Bdesc || !Cdesc || !Ddesc ||
      !alpha || !beta || !algo)
    return CUBLAS_STATUS_INVALID_VALUE;
  const auto &operation = *reinterpret_cast<Operation *>(computeDesc);
  const Layout &d = layoutOf(Ddesc);
  if (cublasStatus_t status = checkProblem(operation, layoutOf(Adesc),
                                           layoutOf(Bdesc), layoutOf(Cdesc), d))
    return status;
  Product product = {.a = layoutOf(Adesc).view(A, operation.opA),
                     .b = layoutOf(Bdesc).view(B, operation.opB),
                     .c = layoutOf(Cdesc).view(C),
                     .d = d.view(D),
                     .bias = {d.elementType(),
                              {d.batches, d.columns, d.rows},
                              {0, 0, 1},
                              operation.bias},
                     .alpha = *static_cast<const float *>(alpha),
                     .beta = *static_cast<const float *>(beta),
                     .epilogue = operation.epilogue};

  Algorithm algorithm = {};
  std::memcpy(static_cast<void *>(&algorithm), algo, sizeof(algorithm));
  if (workspaceSizeInBytes < algorithm.needs.workspaceBytes ||
      alignmentOf(workspace) < 256 ||
      (C == D && product.c.strides != product.d.strides))
    return CUBLAS_STATUS_INVALID_VALUE;
  for (int matrix = 0;
       const void *address : {A, B, C, static_cast<const void *>(D)})
    if (alignmentOf(address) < algorithm.needs.alignmentBytes[matrix++])
      return CUBLAS_STATUS_NOT_SUPPORTED;
  if (alignmentOf(operation.bias) < algorithm.biasAlignmentBytes)
    return CUBLAS_STATUS_NOT_SUPPORTED;

  CUresult queued = enqueue(stream, [=]() -> Status {
    RADDLE_TRY(
        useWorkspace("cuBLASLt", workspace, algorithm.needs.workspaceBytes));
    return product.run();
  });
  return queued == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS
                                : CUBLAS_STATUS_EXECUTION_FAILED;
}
