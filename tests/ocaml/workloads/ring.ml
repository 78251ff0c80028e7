(* Prints the phases in the runtime-events ring of a process: domain, edge, name and time. *)

open Runtime_events

let print (edge : string) (domain : int) (time : Timestamp.t) (phase : runtime_phase) : unit =
  Printf.printf "%d %s %s %Ld\n" domain edge (runtime_phase_name phase) (Timestamp.to_int64 time)

let () =
  let lost_events _ _ = failwith "the ring is too small" in
  let callbacks = Callbacks.create ~runtime_begin:(print "begin") ~runtime_end:(print "end") ~lost_events () in
  ignore (read_poll (create_cursor (Some (Sys.argv.(1), int_of_string Sys.argv.(2)))) callbacks None)
