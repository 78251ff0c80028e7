//! The macros with which `schema.rs` numbers fields and variants. A list that leaves one out, or has a
//! number twice, does not compile.

macro_rules! write_fields {
    ($output:ident, $dictionary:ident; $($number:literal $field:ident)*) => {{
        $output.map(<[u8]>::len(&[$($number),*]) as u64)?;
        $($field.write($output.u8($number)?, $dictionary)?;)*
        Ok(())
    }};
}

/// Binds each field's name to its value. Fields of a later version are passed over.
macro_rules! read_fields {
    ($input:ident, $glossary:ident; $($number:literal $field:ident)*) => {
        $(let mut $field = None;)*
        for _ in 0..length($input.map()?)? {
            #[deny(unreachable_patterns)]
            match $input.u8()? {
                $($number => $field = Some(Wire::read($input, $glossary)?),)*
                _ => $input.skip()?,
            }
        }
        $(let $field = $field.unwrap_or_else(Wire::absent);)*
    };
}

macro_rules! structs {
    ($($type:ident { $($number:literal $field:ident),* })*) => {$(
        impl Wire for $type {
            fn write(&self, output: &mut Output, dictionary: &mut Dictionary) -> Written {
                let Self { $($field),* } = self;
                write_fields!(output, dictionary; $($number $field)*)
            }

            fn read(input: &mut Decoder, glossary: &Glossary) -> Result<Self, Error> {
                read_fields!(input, glossary; $($number $field)*);
                Ok(Self { $($field),* })
            }

            fn absent() -> Self {
                Self { $($field: Wire::absent()),* }
            }

            #[cfg(test)]
            fn any(random: &mut fastrand::Rng) -> Self {
                Self { $($field: Wire::any(random)),* }
            }
        }
    )*};
}

/// Where an enum is absent, its first variant stands in.
macro_rules! enums {
    ($($type:ident { $(
        $number:literal $variant:ident
        $(($($position:literal $value:ident),*))?
        $({ $($key:literal $field:ident),* })?
    ),* $(,)? })*) => {$(
        #[allow(unused_variables, reason = "not every enum has fields")]
        impl Wire for $type {
            fn write(&self, output: &mut Output, dictionary: &mut Dictionary) -> Written {
                match self {$(
                    Self::$variant $(($($value),*))? $({ $($field),* })? => {
                        output.array(2)?.u8($number)?;
                        write_fields!(output, dictionary; $($($position $value)*)? $($($key $field)*)?)
                    }
                )*}
            }

            fn read(input: &mut Decoder, glossary: &Glossary) -> Result<Self, Error> {
                pair(input)?;
                #[deny(unreachable_patterns)]
                match input.u8()? {
                    $($number => {
                        read_fields!(input, glossary; $($($position $value)*)? $($($key $field)*)?);
                        Ok(Self::$variant $(($($value),*))? $({ $($field),* })?)
                    })*
                    unknown => Err(Error::unknown_variant(unknown.into())),
                }
            }

            fn absent() -> Self {
                let [first, ..] = [$(
                    Self::$variant $(($({ let $value = Wire::absent(); $value }),*))?
                        $({ $($field: Wire::absent()),* })?
                ),*];
                first
            }

            #[cfg(test)]
            fn any(random: &mut fastrand::Rng) -> Self {
                let all = [$(
                    Self::$variant $(($({ let $value = Wire::any(random); $value }),*))?
                        $({ $($field: Wire::any(random)),* })?
                ),*];
                random.choice(all).unwrap()
            }
        }
    )*};
}

pub(super) use {enums, read_fields, structs, write_fields};
