(function_definition name: (identifier) @name) @function
(class_definition name: (identifier) @name) @type
(assignment left: [(identifier) @name (pattern_list (identifier) @name)]) @value
(type_alias_statement left: (type [(identifier) @name (generic_type (identifier) @name)])) @value
[(lambda) (decorator)] @scope
(decorated_definition definition: (function_definition name: (identifier) @registered))

(class_definition
  name: (identifier) @subtype
  superclasses: (argument_list [
    (identifier) @base
    (attribute attribute: (identifier) @base)
    (subscript value: [(identifier) @base (attribute attribute: (identifier) @base)])]))

(call function: [(identifier) @call (attribute attribute: (identifier) @call)])

; A call in a signature is not made by its function.
(function_definition parameters: (_) @signature return_type: (_)? @signature)

(import_statement name: (dotted_name) @module @namespace)
(import_statement name: (aliased_import name: (_) @module alias: (_) @namespace))
(import_from_statement module_name: (_) @module name: (dotted_name) @imported)
(import_from_statement module_name: (_) @module name: (aliased_import name: (_) @imported alias: (_) @alias))
(import_from_statement module_name: (_) @module (wildcard_import) @wildcard)

(import_statement name: [(dotted_name) @text (aliased_import name: (_) @text)])
(import_from_statement module_name: (_) @text)

(parameters (identifier) @binding)
(lambda_parameters (identifier) @binding)
(typed_parameter (identifier) @binding)
(default_parameter name: (identifier) @binding)
(typed_default_parameter name: (identifier) @binding)
(for_statement left: [(identifier) @binding (_ (identifier) @binding)])
(for_in_clause left: [(identifier) @binding (_ (identifier) @binding)])
(as_pattern_target (identifier) @binding)
(named_expression name: (identifier) @binding)
(keyword_argument name: (identifier) @text)

; A string without a sentence in it may be a quoted annotation, or an argument of getattr.
(comment) @text
((string_content) @text (#match? @text "\\w \\w|\\n"))
((string_content) @quoted (#not-match? @quoted "\\w \\w|\\n"))

["if" "elif" "for" "while" "except" "case" "and" "or"] @branch
