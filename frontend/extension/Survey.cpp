// Finds an extension's operators, kernels and launches, and its uses of PyTorch
// that raddle/extension.h lacks.

#include "frontend/extension/Extension.h"

#include "clang/AST/Attr.h"
#include "clang/AST/DynamicRecursiveASTVisitor.h"
#include "clang/AST/ExprCXX.h"
#include "clang/AST/TypeLoc.h"
#include "clang/Frontend/ASTUnit.h"
#include "clang/Lex/Lexer.h"

namespace raddle::extension {
using namespace clang;

static StringRef outerNamespaceOf(const Decl *declaration) {
  StringRef name;
  for (const DeclContext *scope = declaration->getDeclContext(); scope;
       scope = scope->getParent())
    if (const auto *space = dyn_cast<NamespaceDecl>(scope))
      name = space->getName();
  return name;
}

/// "Tensor::size" for a tensor's member, "::size" for another class's, and
/// "empty" for the rest. The classes differ on the two sides, but not by much.
static std::string keyOf(const NamedDecl *declaration) {
  const auto *owner = dyn_cast<CXXRecordDecl>(declaration->getDeclContext());
  bool isTensor = owner && (owner->getName() == "Tensor" ||
                            owner->getName() == "TensorBase");
  return (isTensor ? "Tensor::"
          : owner  ? "::"
                   : "") +
         declaration->getNameAsString();
}

static void listNames(const DeclContext *scope, llvm::StringSet<> &names) {
  for (const Decl *declaration : scope->decls()) {
    if (const auto *generic = dyn_cast<ClassTemplateDecl>(declaration))
      declaration = generic->getTemplatedDecl();
    const auto *named = dyn_cast<NamedDecl>(declaration);
    if (!named)
      continue;
    if (outerNamespaceOf(named) == "raddle")
      names.insert(keyOf(named));
    if (isa<NamespaceDecl, TagDecl>(named) &&
        named->getNameAsString() != "detail")
      listNames(cast<DeclContext>(named), names);
  }
}

Survey::Survey(ASTUnit &available) {
  listNames(available.getASTContext().getTranslationUnitDecl(), known);
  // What is inherited, and what raddle/extension/cuda.h has.
  known.insert_range(std::array{
      "::begin", "::end", "::front", "::back", "::empty", "::stream",
      "CUDAStream", "getCurrentCUDAStream", "current_device",
      "getCurrentDeviceProperties", "CUDAGuard", "OptionalCUDAGuard"});
}

class SurveyVisitor : public DynamicRecursiveASTVisitor {
public:
  SurveyVisitor(Survey &survey, ASTUnit &unit)
      : survey(survey), unit(unit), sources(unit.getSourceManager()) {
    ShouldVisitTemplateInstantiations = true;
  }

  bool TraverseDecl(Decl *declaration) override {
    if (!declaration || sources.isInSystemHeader(declaration->getLocation()))
      return true;
    auto *function = dyn_cast<FunctionDecl>(declaration);
    if (function && function->getNameAsString().starts_with("PyInit_")) {
      mark(function->getSourceRange(), &OwnFile::pythonEntries);
      return true;
    }
    if (function && isDeviceCode(function))
      mark(function->getSourceRange(), &OwnFile::deviceCode);
    if (function && function->getLocation().isMacroID())
      block = Lexer::getSourceText(
          sources.getExpansionRange(function->getLocation()), sources,
          unit.getLangOpts());
    return DynamicRecursiveASTVisitor::TraverseDecl(declaration);
  }

  bool VisitCUDAKernelCallExpr(CUDAKernelCallExpr *launch) override {
    mark(launch->getSourceRange(), &OwnFile::launches);
    StringRef kernel = Lexer::getSourceText(
        CharSourceRange::getTokenRange(launch->getCallee()->getSourceRange()),
        sources, unit.getLangOpts());
    report(DiagnosticIDs::Remark, launch->getBeginLoc(),
           "launch of the kernel '" + kernel + "'");
    return true;
  }

  bool VisitCXXMemberCallExpr(CXXMemberCallExpr *call) override {
    const CXXMethodDecl *method = call->getMethodDecl();
    if (!method || !isFramework(method) || call->getNumArgs() == 0 ||
        !llvm::is_contained({"def", "impl"}, method->getNameAsString()))
      return true;
    if (const auto *text = dyn_cast<clang::StringLiteral>(
            call->getArg(0)->IgnoreParenImpCasts())) {
      StringRef name = text->getString().split('(').first.trim();
      survey.operators.insert(name.str());
      report(DiagnosticIDs::Remark, text->getBeginLoc(),
             "operator '" + name + "', in " + block);
    }
    return true;
  }

  bool VisitCXXOperatorCallExpr(CXXOperatorCallExpr *call) override {
    const FunctionDecl *callee = call->getDirectCallee();
    auto isTensor = [](const Expr *operand) {
      const CXXRecordDecl *type = operand->getType()->getAsCXXRecordDecl();
      return type && type->getName() == "Tensor";
    };
    if (callee && isFramework(callee) && call->getOperator() != OO_Equal &&
        llvm::any_of(call->arguments(), isTensor))
      refuse(callee, call->getOperatorLoc());
    return true;
  }

  bool VisitDeclRefExpr(DeclRefExpr *use) override {
    return check(use->getFoundDecl(), use->getLocation());
  }
  bool VisitMemberExpr(MemberExpr *use) override {
    return check(use->getMemberDecl(), use->getMemberLoc());
  }
  bool VisitTagTypeLoc(TagTypeLoc use) override {
    return check(use.getDecl(), use.getNameLoc());
  }
  bool VisitTypedefTypeLoc(TypedefTypeLoc use) override {
    return check(use.getTypedefNameDecl(), use.getNameLoc());
  }
  bool VisitUsingTypeLoc(UsingTypeLoc use) override {
    return check(use.getFoundDecl(), use.getNameLoc());
  }
  bool VisitTemplateSpecializationTypeLoc(
      TemplateSpecializationTypeLoc use) override {
    return check(use.getTypePtr()->getTemplateName().getAsTemplateDecl(),
                 use.getTemplateNameLoc());
  }

private:
  static bool isDeviceCode(const FunctionDecl *function) {
    const auto *device = function->getAttr<CUDADeviceAttr>();
    return function->hasAttr<CUDAGlobalAttr>() ||
           (device && !device->isImplicit());
  }

  bool isFramework(const NamedDecl *declaration) const {
    return sources.isInSystemHeader(declaration->getLocation()) &&
           llvm::is_contained({"at", "c10", "caffe2", "torch", "pybind11"},
                              outerNamespaceOf(declaration));
  }

  bool check(const NamedDecl *used, SourceLocation place) {
    if (used && used->getIdentifier() && isFramework(used) &&
        !survey.known.contains(keyOf(used)))
      refuse(used, place);
    return true;
  }

  void refuse(const NamedDecl *used, SourceLocation place) {
    // What one of PyTorch's macros expands to goes with the macro.
    if (!isOwn(sources.getSpellingLoc(place)))
      return;
    std::string name = used->getQualifiedNameAsString();
    const char *remedy =
        name.starts_with("torch::autograd")
            ? "name a backward operator with m.gradient()"
            : "do this in the model, or in the operator's own code";
    survey.obstacles += report(DiagnosticIDs::Error, place,
                               "cannot migrate '" + name + "'; " + remedy);
  }

  bool isOwn(SourceLocation spelled) const {
    return spelled.isValid() && !sources.isInSystemHeader(spelled) &&
           sources.getFileEntryRefForID(sources.getFileID(spelled));
  }

  /// Whether it is new.
  bool report(DiagnosticIDs::Level level, SourceLocation place,
              const Twine &message) {
    place = sources.getSpellingLoc(place);
    if (!survey.reported.insert((place.printToString(sources) + message).str())
             .second)
      return false;
    DiagnosticsEngine &engine = unit.getDiagnostics();
    engine.Report(place,
                  engine.getDiagnosticIDs()->getCustomDiagID(level, "%0"))
        << message.str();
    return true;
  }

  /// Skips code that a macro puts together from several places.
  void mark(SourceRange range, OwnFile::Ranges OwnFile::*ranges) {
    CharSourceRange written = Lexer::makeFileCharRange(
        CharSourceRange::getTokenRange(range), sources, unit.getLangOpts());
    if (written.isInvalid() || !isOwn(written.getBegin()))
      return;
    auto [file, first] = sources.getDecomposedLoc(written.getBegin());
    path name = std::filesystem::canonical(
        sources.getFileEntryRefForID(file)->getName().str());
    (survey.files[name].*ranges)
        .emplace(first, sources.getFileOffset(written.getEnd()));
  }

  Survey &survey;
  ASTUnit &unit;
  const SourceManager &sources;
  /// Such as "TORCH_LIBRARY(my_ops, m)".
  StringRef block;
};

void Survey::read(ASTUnit &unit) {
  const SourceManager &sources = unit.getSourceManager();
  for (unsigned i = 0; i < sources.local_sloc_entry_size(); ++i) {
    const SrcMgr::SLocEntry &entry = sources.getLocalSLocEntry(i);
    if (!entry.isFile() || isSystem(entry.getFile().getFileCharacteristic()))
      continue;
    const SrcMgr::ContentCache &content = entry.getFile().getContentCache();
    if (content.OrigEntry && content.getBufferDataIfLoaded())
      files[std::filesystem::canonical(content.OrigEntry->getName().str())]
          .text = *content.getBufferDataIfLoaded();
  }
  DiagnosticConsumer &printer = *unit.getDiagnostics().getClient();
  printer.BeginSourceFile(unit.getLangOpts(), &unit.getPreprocessor());
  SurveyVisitor(*this, unit)
      .TraverseDecl(unit.getASTContext().getTranslationUnitDecl());
  printer.EndSourceFile();
}

} // namespace raddle::extension
