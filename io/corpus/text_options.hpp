#pragma once

#include <cstdint>
#include <string>

namespace megatrain {

enum class DocumentUnit : uint8_t { file, paragraph, line };

/// How text is cut into documents.
struct TextOptions {
  DocumentUnit documents = DocumentUnit::paragraph;  ///< in plain text
  std::string field = "text";                        ///< in JSON lines
  /// One side of a pair. Each line of plain text is a document, and empty documents keep their places.
  bool aligned = false;
};

}  // namespace megatrain
