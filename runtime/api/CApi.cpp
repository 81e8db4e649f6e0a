// The C API, over `Session`.

#include "raddle/raddle.h"

#include "runtime/api/LastError.h"
#include "runtime/api/Options.h"
#include "runtime/format/Sizes.h"

using namespace raddle;
using format::TensorView;

static_assert(int{RADDLE_BOOL} == format::BOOL &&
              int{RADDLE_U8} == format::U8 && int{RADDLE_I8} == format::I8 &&
              int{RADDLE_I16} == format::I16 &&
              int{RADDLE_I32} == format::I32 &&
              int{RADDLE_I64} == format::I64 &&
              int{RADDLE_F16} == format::F16 &&
              int{RADDLE_BF16} == format::BF16 &&
              int{RADDLE_F32} == format::F32 && int{RADDLE_F64} == format::F64);

namespace {
/// The inputs or the outputs of a plan, without data.
struct Descriptions {
  Descriptions(const format::Manifest &manifest,
               const google::protobuf::RepeatedPtrField<format::Port> &ports) {
    shapes.reserve(ports.size());
    for (const format::Port &port : ports) {
      format::Shape &shape = shapes.emplace_back();
      for (uint32_t size : port.shape())
        shape.push_back(
            format::constantOf(manifest, size).value_or(RADDLE_DYNAMIC));
      tensors.push_back(
          {port.name().c_str(), port.type(), shape.size(), shape.data()});
    }
  }

  std::vector<format::Shape> shapes;
  std::vector<raddle_tensor> tensors;
};
} // namespace

struct raddle_session {
  std::unique_ptr<runtime::Session> session;
  Descriptions inputs{session->manifest(), session->manifest().inputs()};
  Descriptions outputs{session->manifest(), session->manifest().outputs()};
  // Kept from run to run, so that a warm one allocates nothing.
  std::vector<TensorView> arguments;
  std::vector<raddle_tensor> results = outputs.tensors;
};

static const raddle_tensor *expose(const std::vector<raddle_tensor> *tensors,
                                   size_t *count) {
  if (count)
    *count = tensors ? tensors->size() : 0;
  return tensors ? tensors->data() : nullptr;
}

raddle_status raddle_open(const char *path, const raddle_options *options,
                          raddle_session **session) {
  return guarded([&]() -> Status {
    if (session)
      *session = nullptr;
    if (!path || !session)
      return Error(Code::InvalidArgument,
                   "raddle_open needs a path and a place for the session");
    RADDLE_ASSIGN(runtime::SessionOptions settings, convertOptions(options));
    RADDLE_ASSIGN(auto opened, runtime::Session::open(path, settings));
    *session = new raddle_session{std::move(opened)};
    return {};
  });
}

void raddle_close(raddle_session *session) { delete session; }

const raddle_tensor *raddle_inputs(const raddle_session *session,
                                   size_t *count) {
  return expose(session ? &session->inputs.tensors : nullptr, count);
}

const raddle_tensor *raddle_outputs(const raddle_session *session,
                                    size_t *count) {
  return expose(session ? &session->outputs.tensors : nullptr, count);
}

raddle_status raddle_run(raddle_session *session, const raddle_tensor *inputs,
                         size_t input_count, const raddle_tensor **outputs,
                         size_t *output_count) {
  return guarded([&]() -> Status {
    if (outputs)
      *outputs = expose(nullptr, output_count);
    if (!session || !outputs || (!inputs && input_count != 0))
      return Error(
          Code::InvalidArgument,
          "raddle_run needs a session, its inputs and a place for the outputs");
    session->arguments.clear();
    for (const raddle_tensor &input : std::span(inputs, input_count)) {
      if (!input.name || (!input.shape && input.rank != 0) ||
          (!input.data && input.size_bytes != 0))
        return Error(Code::InvalidArgument, "input ", &input - inputs,
                     " has a null name, shape or data");
      session->arguments.push_back(
          {input.name,
           static_cast<format::ElementType>(input.type),
           {input.shape, input.rank},
           {static_cast<const std::byte *>(input.data), input.size_bytes}});
    }

    RADDLE_ASSIGN(std::span<const TensorView> views,
                  session->session->run(session->arguments));
    for (size_t index = 0; index < views.size(); ++index) {
      raddle_tensor &result = session->results[index];
      result.shape = views[index].shape.data();
      result.data = views[index].bytes.data();
      result.size_bytes = views[index].bytes.size();
    }
    *outputs = expose(&session->results, output_count);
    return {};
  });
}

size_t raddle_type_size(int32_t type) {
  return widthBytes(static_cast<format::ElementType>(type));
}

const char *raddle_version(void) { return RADDLE_VERSION; }
