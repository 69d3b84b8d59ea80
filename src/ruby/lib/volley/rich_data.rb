# frozen_string_literal: true

module Volley
  # Converts between Puppet's values and the JSON that Volley speaks, in which a value that JSON
  # lacks is tagged with `__ptype`. A hash that has such a key itself is tagged too, so that a
  # target's facts or output can never pass for an object.
  module RichData
    Types = Puppet::Pops::Types
    Time = Puppet::Pops::Time
    INTEGERS = (-(2**63)..((2**63) - 1)).freeze

    # Each of these makes a value from what its tag holds.
    DECODERS = {
      'Binary' => ->(text) { Types::PBinaryType::Binary.from_base64_strict(text) },
      'Default' => ->(_) { :default },
      'Deferred' => ->(parts) { Volley.type('Deferred').create(parts.first, parts.drop(1)) },
      'Error' => ->(parts) { Volley.type('Error').implementation_class.new(*parts) },
      'Hash' => ->(parts) { parts.each_slice(2).to_h },
      'Object' => ->(parts) { Bolt::Proxy.for(*parts) },
      'Regexp' => ->(source) { Regexp.new(source) },
      'SemVer' => ->(text) { SemanticPuppet::Version.parse(text) },
      'SemVerRange' => ->(text) { SemanticPuppet::VersionRange.parse(text) },
      'Sensitive' => ->(value) { Types::PSensitiveType::Sensitive.new(value) },
      'Timespan' => ->(nanoseconds) { Time::Timespan.new(Integer(nanoseconds)) },
      'Timestamp' => ->(nanoseconds) { Time::Timestamp.new(Integer(nanoseconds)) },
      'Type' => ->(text) { Volley.type(text) }
    }.freeze

    class << self
      def decode(data)
        return data.map { |item| decode(item) } if data.is_a?(Array)
        return data unless data.is_a?(Hash)
        return data.transform_values { |item| decode(item) } unless data.key?('__ptype')

        DECODERS.fetch(data['__ptype']).call(decode(data['__pvalue']))
      end

      def encode(value)
        case value
        when nil, true, false then value
        when Integer, Float then encode_number(value)
        when String then encode_string(value)
        when :undef then nil
        when Hash then encode_hash(value)
        when Array then value.map { |item| encode(item) }
        else encode_other(value)
        end
      end

      private

      def tagged(type, value)
        { '__ptype' => type, '__pvalue' => encode(value) }
      end

      def encode_number(number)
        return number if number.is_a?(Float) ? number.finite? : INTEGERS.cover?(number)

        raise ArgumentError, "a plan cannot hold the number #{number}"
      end

      def encode_string(string)
        text = string.encoding == Encoding::BINARY ? string.dup.force_encoding(Encoding::UTF_8) : string
        text.valid_encoding? ? text.encode(Encoding::UTF_8) : tagged('Binary', [string].pack('m0'))
      end

      def encode_hash(hash)
        is_plain = hash.each_key.all? { |key| key.is_a?(String) && key.valid_encoding? && key != '__ptype' }
        is_plain ? hash.transform_values { |item| encode(item) } : tagged('Hash', hash.flatten)
      end

      def encode_other(value)
        case value
        when :default then tagged('Default', nil)
        when Symbol, URI::Generic then value.to_s
        when Bolt::Proxy then tagged('Object', value.volley_handle)
        when Bolt::Error then encode(value.to_puppet_error)
        when Regexp then tagged('Regexp', Types::PRegexpType.regexp_to_s(value))
        when Types::PSensitiveType::Sensitive then tagged('Sensitive', value.unwrap)
        when Types::PAnyType then tagged('Type', value.to_s)
        when Types::Iterable then encode(value.to_a)
        else encode_scalar(value) || encode_object(value)
        end
      end

      def encode_scalar(value)
        case value
        when Types::PBinaryType::Binary then tagged('Binary', value.to_s)
        when SemanticPuppet::Version then tagged('SemVer', value.to_s)
        when SemanticPuppet::VersionRange then tagged('SemVerRange', value.to_s)
        when Time::Timestamp then tagged('Timestamp', value.nsecs.to_s)
        when Time::Timespan then tagged('Timespan', value.nsecs.to_s)
        end
      end

      def encode_object(value)
        case Types::TypeCalculator.infer(value).name
        when 'Deferred' then tagged('Deferred', [value.name, *value.arguments])
        when 'Error' then tagged('Error', [value.msg, value.kind, value.details, value.issue_code])
        else raise ArgumentError, "a plan cannot hold a Ruby object of the class #{value.class}"
        end
      end
    end
  end
end
